import "./meter.css";
import { Button, Notice } from "../kit";
import { type Answer, findFigure } from "./answer";
import { FigureTile, OtherFigures, prefillKey, Speeds } from "./figures";
import { ArrivalStrip } from "./strip";

const freshKeys = [prefillKey, "input_tokens", "ttft_ms"];
const curedByFreshPrompt = ["cache_hidden", "cache_unknown", "short_prompt"];

interface MeterProps {
  answer: Answer;
  axisMs?: number;
  /** Another request is running, which a second one would disturb. */
  locked: boolean;
  onMeasureFresh(): void;
}

/** Everything that was measured of an answer. */
export function Meter({ answer, axisMs, locked, onMeasureFresh }: MeterProps) {
  const { figures, fresh, notices } = answer;
  if (answer.outcome !== "streaming" && answer.arrivalsMs.length === 0 && answer.outcome !== "ok") return null;
  const measured = answer.outcome === "streaming" || figures.some(({ value }) => value !== null);
  const offerAt = notices.findLastIndex(({ code }) => curedByFreshPrompt.includes(code));
  const offer = (
    <Button icon="gauge" busy={fresh?.measuring} disabled={locked && !fresh?.measuring} onClick={onMeasureFresh}>
      Measure prefill on a fresh prompt
    </Button>
  );
  return (
    <div class="meter">
      <div class="own-figures">
        {measured && <Speeds figures={figures} />}
        <ArrivalStrip answer={answer} axisMs={axisMs} />
        {measured && <OtherFigures figures={figures} />}
      </div>
      {notices.map(({ code, message }, i) => (
        <Notice key={code} action={i === offerAt && offer}>
          {message}
        </Notice>
      ))}
      {fresh?.error && <Notice tone="bad">The fresh prompt failed. {fresh.error}</Notice>}
      {fresh && fresh.figures.length > 0 && (
        <div class="fresh-figures" role="status">
          <p>From a fresh prompt, which no cache has seen</p>
          <div class="speeds">
            {freshKeys
              .flatMap((key) => findFigure(fresh.figures, key) ?? [])
              .map((figure) => (
                <FigureTile
                  key={figure.key}
                  figure={figure}
                  class={`hero ${figure.key === prefillKey ? "prefill" : "first-token"}`}
                />
              ))}
          </div>
        </div>
      )}
      {fresh?.notices.map(({ code, message }) => (
        <Notice key={code}>{message}</Notice>
      ))}
    </div>
  );
}
