import { useMemo } from "preact/hooks";
import { splitReasoning } from "../chat/answer";
import { Meter } from "../chat/meter";
import { Byline, Ending, Reply } from "../chat/reply";
import { Button, CopyButton } from "../kit";
import type { Turn } from "./conversations";

interface TurnViewProps {
  turn: Turn;
  locked: boolean;
  onMeasureFresh(): void;
  /** Only the last turn can be regenerated. */
  onRegenerate?(): void;
}

/** Earlier turns are not drawn again for each token of the last. */
export function TurnView(props: TurnViewProps) {
  return useMemo(() => <Exchange {...props} />, [props.turn, props.locked, props.onRegenerate]);
}

function Exchange({ turn, locked, onMeasureFresh, onRegenerate }: TurnViewProps) {
  const { answer } = turn;
  const { reply } = splitReasoning(answer);
  return (
    <article class="turn" data-outcome={answer.outcome}>
      <h2 class="visually-hidden">You asked</h2>
      <p class="prompt">{turn.prompt}</p>
      <Byline author={answer.author} protocol={answer.protocol} />
      <Reply answer={answer} />
      <Ending answer={answer} />
      <Meter answer={answer} locked={locked} onMeasureFresh={onMeasureFresh} />
      <div class="turn-actions">
        {reply && <CopyButton text={reply} label="Copy the answer" />}
        {onRegenerate && (
          <Button variant="quiet" icon="refresh" disabled={locked} onClick={onRegenerate}>
            Regenerate
          </Button>
        )}
      </div>
    </article>
  );
}
