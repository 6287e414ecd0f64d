import type { Answer } from "../chat/answer";
import { useFollow } from "../chat/follow";
import { Meter } from "../chat/meter";
import { Ending, Reply } from "../chat/reply";
import { type Choice, EndpointProblem, type Target, TargetFields } from "../chat/target";
import { Badge, IconButton } from "../kit";
import { laneNames } from "./race";

export function LaneMark({ place }: { place: number }) {
  return <span class={`lane-mark lane-${place}`}>{laneNames[place]}</span>;
}

function LaneText({ name, answer }: { name: string; answer: Answer }) {
  const { scroller } = useFollow<HTMLElement>();
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
    <section class="lane-text" ref={scroller} tabIndex={0} aria-label={`Answer ${name}`}>
      <Reply answer={answer} />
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
  return (
    <section class={`card lane lane-${place}`} aria-label={`Lane ${name}`} data-outcome={answer?.outcome}>
      <fieldset disabled={locked}>
        <div class="lane-header">
          <h2>
            <LaneMark place={place} /> {answer?.author.model || target.model || "Default model"}
          </h2>
          {(answer?.author ?? target.endpoint).simulated && <Badge tone="caution">Simulated</Badge>}
          {onRemove && <IconButton icon="close" label={`Remove lane ${name}`} onClick={onRemove} />}
        </div>
        <TargetFields target={target} onChange={onChange} />
      </fieldset>
      <EndpointProblem endpoint={target.endpoint} />
      {answer ? (
        <>
          <LaneText name={name} answer={answer} />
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
