// When a lane may be called the fastest. Each list of answers has one place for each lane.
import { type Answer, type Figure, findFigure } from "../chat/answer";
import { decodeKey, prefillKey } from "../chat/figures";

export interface Contest {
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

export function contestsAmong(answers: (Answer | undefined)[]): Contest[] {
  return answers.some((answer) => answer?.fresh?.figures.length) ? [freshContest, ...contests] : contests;
}

export function competes(answer: Answer): boolean {
  return answer.outcome === "ok" || answer.outcome === "streaming";
}

/** Each lane's figure, unless it was stopped or has failed. */
export function entries(contest: Contest, answers: (Answer | undefined)[]): (Figure | undefined)[] {
  return answers.map((answer) => (answer && competes(answer) ? contest.figureOf(answer) : undefined));
}

/** One request each cannot tell closer figures apart. */
const tieMargin = 1.03;

/** A measured prefill time includes the queue and the network, so the true speed may be any higher. */
const isLowerBound = (figure: Figure | undefined) => figure?.key === prefillKey && figure.source === "client";

/** The place of the lane that is clearly ahead of another, if the figures are fit to tell. */
export function winnerOf(contest: Contest, answers: (Answer | undefined)[]): number | undefined {
  const figures = entries(contest, answers);
  if (figures.some((figure) => figure?.source === "estimate")) return undefined;
  if (answers.some((answer) => answer && contest.voids?.(answer))) return undefined;

  const values = figures.flatMap((figure) => figure?.value ?? []);
  const [best, second] = values.sort((a, b) => (contest.better === "higher" ? b - a : a - b));
  if (best === undefined || second === undefined) return undefined;
  if (Math.max(best, second) <= tieMargin * Math.min(best, second)) return undefined;

  const place = figures.findIndex((figure) => figure?.value === best);
  return figures.some(isLowerBound) && !isLowerBound(figures[place]) ? undefined : place;
}
