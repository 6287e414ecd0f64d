// Each list of answers has one place for each lane.
import { useEffect, useState } from "preact/hooks";
import { messageOf, post } from "../api";
import { type Answer, type Figure, findFigure } from "../chat/answer";
import { decodeKey, prefillKey } from "../chat/figures";
import { laneNames } from "./race";

export interface Contest {
  /** That of its verdict. */
  key: string;
  title: string;
  better: "higher" | "lower";
  figureOf(answer: Answer): Figure | undefined;
}

function contestOf(key: string, title: string, better: Contest["better"]): Contest {
  return { key, title, better, figureOf: ({ figures }) => findFigure(figures, key) };
}

const contests = [
  contestOf(prefillKey, "Prefill", "higher"),
  contestOf(decodeKey, "Decode", "higher"),
  contestOf("ttft_ms", "Time to first token", "lower"),
];
const freshContest: Contest = {
  key: "fresh_prefill",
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

export interface Verdict {
  /** A lane's name, or "". */
  winner: string;
  sentence: string;
}

/** Has tokenmeter judge the answers once they are settled, and gives each contest's verdict when that has come. */
export function useVerdicts(answers: (Answer | undefined)[], settled: boolean) {
  const lanes = answers.flatMap((answer, place) => {
    if (!answer || !settled) return [];
    const { outcome, figures, notices, fresh, author } = answer;
    return { name: laneNames[place], simulated: author.simulated, outcome, figures, notices, fresh };
  });
  const question = JSON.stringify({ lanes });
  const [reply, setReply] = useState<{ question: string; verdicts?: Record<string, Verdict>; error?: string }>();
  useEffect(() => {
    if (!settled) return;
    const controller = new AbortController();
    post<Record<string, Verdict>>("/api/verdicts", { lanes }, controller.signal).then(
      (verdicts) => setReply({ question, verdicts }),
      (error) => controller.signal.aborted || setReply({ question, error: messageOf(error) }),
    );
    return () => controller.abort();
  }, [question, settled]);
  return ({ key }: Contest): Verdict | undefined => {
    if (!settled || reply?.question !== question) return undefined;
    return reply.verdicts?.[key] ?? { winner: "", sentence: `Not judged. ${reply.error}` };
  };
}
