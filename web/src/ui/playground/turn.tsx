import { useMemo, useState } from "preact/hooks";
import { Meter } from "../chat/meter";
import { Byline, Ending, Reply, ReplyActions } from "../chat/reply";
import { Button, Notice, Pager } from "../kit";
import { isLeftOut } from "./asking";
import { type Turn, versionsOf } from "./conversations";

interface TurnViewProps {
  turn: Turn;
  locked: boolean;
  onMeasureFresh(): void;
  onShowVersion(place: number): void;
  /** Only the last turn can be regenerated. */
  onRegenerate?(): void;
}

/** Earlier turns are not drawn again for each token of the last. */
export function TurnView(props: TurnViewProps) {
  return useMemo(() => <Exchange {...props} />, [props.turn, props.locked, props.onRegenerate]);
}

/** Says why an earlier answer is shown, if the last attempt did not finish. */
function Setback({ turn }: { turn: Turn }) {
  const attempt = turn.later.at(-1)?.answer;
  if (!attempt || attempt.outcome === "ok") return null;
  return (
    <Notice tone={attempt.error ? "caution" : undefined}>
      <b>The new answer {attempt.error ? "failed" : "did not finish"}, so this one stays.</b> {attempt.error}
    </Notice>
  );
}

function Exchange({ turn, locked, onMeasureFresh, onShowVersion, onRegenerate }: TurnViewProps) {
  const { answer } = turn;
  const [raw, setRaw] = useState(false);
  const leftOut = answer.outcome !== "streaming" && isLeftOut(turn);
  return (
    <article class={`turn ${leftOut ? "left-out" : ""}`} data-outcome={answer.outcome}>
      <h2 class="visually-hidden">You asked</h2>
      <p class="prompt">{turn.prompt}</p>
      {leftOut && <p class="hint prompt-note">Left out of later requests, since it has no reply.</p>}
      <Byline author={answer.author} protocol={answer.protocol} />
      <Reply key={turn.earlier.length} answer={answer} raw={raw} />
      <Ending answer={answer} />
      <Setback turn={turn} />
      <div class="reply-actions">
        <Pager
          noun="answer"
          place={turn.earlier.length}
          count={versionsOf(turn).length}
          disabled={locked}
          onGo={onShowVersion}
        />
        <ReplyActions answer={answer} raw={raw} onRaw={setRaw} />
        {onRegenerate && (
          <Button variant="quiet" icon="refresh" disabled={locked} onClick={onRegenerate}>
            Regenerate
          </Button>
        )}
      </div>
      <Meter answer={answer} locked={locked} onMeasureFresh={onMeasureFresh} />
    </article>
  );
}
