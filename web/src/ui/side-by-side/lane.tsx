import { useState } from "preact/hooks";
import type { Answer } from "../chat/answer";
import { useFollow } from "../chat/follow";
import { Meter } from "../chat/meter";
import { Ending, Reply, ReplyActions } from "../chat/reply";
import { authorOf, type Choice, EndpointProblem, type Target, TargetFields } from "../chat/target";
import { Badge, IconButton } from "../kit";
import { laneNames } from "./race";

export function LaneMark({ place }: { place: number }) {
  return <span class={`lane-mark lane-${place}`}>{laneNames[place]}</span>;
}

function LaneText({ name, answer, raw }: { name: string; answer: Answer; raw: boolean }) {
  const { scroller } = useFollow<HTMLElement>();
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
    <section class="lane-text" ref={scroller} tabIndex={0} aria-label={`Answer ${name}`}>
      <Reply answer={answer} raw={raw} />
    </section>
  );
}

interface LaneViewProps {
  place: number;
  target: Target;
  answer: Answer | undefined;
  axisMs: number;
  locked: boolean;
  onChange(choice: Choice): void;
  onRemove?(): void;
  onMeasureFresh(): void;
}

export function LaneView({ place, target, answer, axisMs, locked, onChange, onRemove, onMeasureFresh }: LaneViewProps) {
  const name = laneNames[place] ?? "";
  const [raw, setRaw] = useState(false);
  const author = answer?.author ?? (target.lost ? undefined : authorOf(target));
  return (
    <section class={`card lane lane-${place}`} aria-label={`Lane ${name}`} data-outcome={answer?.outcome}>
      <div class="lane-header">
        <LaneMark place={place} />
        <h2>
          {author ? author.model || "Default model" : "No model"} <small>{author?.endpoint}</small>
        </h2>
        {author?.simulated && <Badge tone="caution">Simulated</Badge>}
        {onRemove && <IconButton icon="close" label={`Remove lane ${name}`} disabled={locked} onClick={onRemove} />}
      </div>
      <fieldset disabled={locked}>
        <TargetFields target={target} onChange={onChange} />
      </fieldset>
      {!target.lost && <EndpointProblem endpoint={target.endpoint} />}
      {answer ? (
        <>
          <LaneText name={name} answer={answer} raw={raw} />
          <div class="reply-actions">
            <ReplyActions answer={answer} raw={raw} onRaw={setRaw} />
          </div>
          <Ending answer={answer} />
          <Meter answer={answer} axisMs={axisMs} locked={locked} onMeasureFresh={onMeasureFresh} />
        </>
      ) : (
        <p class="lane-text vacant">
          {locked ? "Waiting for its turn…" : "Its answer and its speeds will appear here."}
        </p>
      )}
    </section>
  );
}
