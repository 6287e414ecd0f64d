import { type Answer, type Figure, findFigure } from "../chat/answer";
import { Explained } from "../chat/explained";
import { decodeKey, FigureValue, prefillKey, Source } from "../chat/figures";
import { Badge, Panel } from "../kit";
import { LaneMark } from "./lane";

interface Contest {
  title: string;
  better: "higher" | "lower";
  figureOf(answer: Answer): Figure | undefined;
  /** Whether an answer's figure is unfit to win or lose by. */
  voids?(answer: Answer): boolean;
}

const noticed = (answer: Answer, ...codes: string[]) => answer.notices.some(({ code }) => codes.includes(code));

function muchCached({ figures }: Answer): boolean {
  const tokens = (key: string) => findFigure(figures, key)?.value ?? 0;
  return 4 * tokens("cached_tokens") > tokens("input_tokens");
}

// Total time is no contest: it grows with the length of the answer.
const contests: Contest[] = [
  {
    title: "Prefill",
    better: "higher",
    figureOf: ({ figures }) => findFigure(figures, prefillKey),
    voids: (answer) => noticed(answer, "short_prompt", "prompt_cut"),
  },
  { title: "Decode", better: "higher", figureOf: ({ figures }) => findFigure(figures, decodeKey) },
  {
    title: "Time to first token",
    better: "lower",
    figureOf: ({ figures }) => findFigure(figures, "ttft_ms"),
    voids: (answer) => noticed(answer, "model_load", "cache_hidden", "prompt_cut") || muchCached(answer),
  },
];
const freshContest: Contest = {
  title: "Prefill, fresh prompt",
  better: "higher",
  figureOf: ({ fresh }) => findFigure(fresh?.figures, prefillKey),
};

/** One request each cannot tell closer figures apart. */
const tieMargin = 1.03;

/** The best value, if there are two to choose from and it is clearly ahead. */
function winningValue(values: number[], better: Contest["better"]): number | undefined {
  const [best, second] = [...values].sort((a, b) => (better === "higher" ? b - a : a - b));
  if (best === undefined || second === undefined) return undefined;
  return Math.max(best, second) > tieMargin * Math.min(best, second) ? best : undefined;
}

function Bars({ contest, answers, settled }: { contest: Contest; answers: (Answer | undefined)[]; settled: boolean }) {
  const competes = (answer: Answer) => answer.outcome === "ok" || answer.outcome === "streaming";
  const figures = answers.map((answer) => (answer && competes(answer) ? contest.figureOf(answer) : undefined));
  const values = figures.flatMap((figure) => figure?.value ?? []);
  const longest = Math.max(...values, Number.MIN_VALUE);
  const exact = figures.every((figure) => figure?.source !== "estimate");
  const voided = answers.some((answer) => answer && contest.voids?.(answer));
  const best = settled && exact && !voided ? winningValue(values, contest.better) : undefined;
  // A measured prefill speed is only a lower bound, so an engine's own figure cannot beat it.
  const bounds = figures.filter((figure) => figure?.key === prefillKey && figure.source === "client");
  const winner = bounds.length > 0 && !bounds.some((figure) => figure?.value === best) ? undefined : best;
  return (
    <div class="contest">
      <h3>
        {contest.title} <small>{contest.better} is better</small>
      </h3>
      <ul>
        {answers.map((answer, place) => {
          const figure = figures[place];
          const absence = !answer || competes(answer) ? "–" : answer.outcome === "cut_off" ? "stopped" : "failed";
          return (
            <li key={place} class={`lane-${place}`}>
              <LaneMark place={place} />
              <span class="entrant">{answer?.author.model}</span>
              {winner !== undefined && figure?.value === winner && <Badge tone="good">fastest</Badge>}
              {figure ? (
                <Explained explanation={figure.explanation}>
                  <FigureValue figure={figure} /> <Source figure={figure} />
                </Explained>
              ) : (
                <span class="absent">{absence}</span>
              )}
              <span class="track">
                <i style={{ width: `${(100 * (figure?.value ?? 0)) / longest}%` }} />
              </span>
            </li>
          );
        })}
      </ul>
    </div>
  );
}

export function Comparison(props: { answers: (Answer | undefined)[]; together: boolean; settled: boolean }) {
  const { answers, together, settled } = props;
  const shown = answers.some((answer) => answer?.fresh?.figures.length) ? [freshContest, ...contests] : contests;
  const mixed = shown.some(({ figureOf }) => {
    const figures = answers.flatMap((answer) => (answer?.outcome === "ok" && figureOf(answer)) || []);
    return new Set(figures.filter(({ value }) => value !== null).map(({ source }) => source)).size > 1;
  });
  return (
    <Panel class="comparison">
      <h2 class="visually-hidden">Comparison</h2>
      <div class="contests">
        {shown.map((contest) => (
          <Bars key={contest.title} contest={contest} answers={answers} settled={settled} />
        ))}
      </div>
      <p class="hint">
        One request each, {together ? "sent together" : "sent one after another"}. No winner is named on an estimate, a
        lead under 3%, a short prompt's prefill, a cached prompt's TTFT, or a wait for a model to load.
        {mixed && " The sources differ: a measured speed includes the queue and the network, and an engine's does not."}
      </p>
    </Panel>
  );
}
