import { messageOf, post, request } from "../api";
import { type Endpoint, endpointName } from "../session";
import { type Answer, type Author, emptyAnswer, type Figure, findFigure } from "./answer";
import type { Ask } from "./ask";
import { earlierFingerprints, type Fingerprint, keepFingerprint } from "./fingerprints";

type Line =
  | { type: "start"; id: string; endpoint?: Endpoint; fingerprint: Fingerprint }
  | {
      type: "progress";
      text?: string;
      reasoning?: string;
      tool_call?: string;
      arrivals_ms?: number[];
      figures?: Figure[];
    }
  | {
      type: "end";
      outcome: string;
      error?: string;
      protocol?: string;
      figures?: Figure[];
      notices?: Answer["notices"];
    };

const stopGraceMs = 2000;

/** Yields the whole lines of each read, so that a backlog is drawn once. */
async function* batchesOf(response: Response): AsyncGenerator<Line[]> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  while (reader) {
    const { done, value } = await reader.read();
    if (done) return;
    const lines = (partial + value).split("\n");
    partial = lines.pop() ?? "";
    yield lines.filter(Boolean).map((line) => JSON.parse(line));
  }
}

function advance(answer: Answer, line: Exclude<Line, { type: "start" }>): Answer {
  const figures = line.figures ?? answer.figures;
  // An answer that fails has no total time. The page's own clock would show its delays as the engine's.
  const spanMs = findFigure(figures, "e2e_ms")?.value ?? answer.spanMs;
  if (line.type === "end") {
    const { outcome, error = "", protocol = "" } = line;
    return { ...answer, figures, spanMs, outcome, error, protocol, notices: line.notices ?? [] };
  }
  return {
    ...answer,
    figures,
    spanMs,
    text: answer.text + (line.text ?? ""),
    reasoning: answer.reasoning + (line.reasoning ?? ""),
    toolCall: answer.toolCall + (line.tool_call ?? ""),
    // Finer times would only fill the browser's storage.
    arrivalsMs: answer.arrivalsMs.concat(line.arrivals_ms?.map((time) => Math.round(time * 10) / 10) ?? []),
  };
}

/** Reports the answer as it grows, and at its end. Any failure is an outcome, so it never throws. */
export async function streamAnswer(
  ask: Ask,
  author: Author,
  stop: AbortSignal,
  onChange: (answer: Answer) => void,
): Promise<Answer> {
  let answer = emptyAnswer(author);
  let id: string | undefined;
  let graceTimer: number | undefined;
  const connection = new AbortController();
  // Asking the server to stop, unlike hanging up, still brings the last figures.
  const askToStop = () => {
    if (id === undefined) return connection.abort();
    graceTimer = window.setTimeout(() => connection.abort(), stopGraceMs);
    // If this fails, the answer has just ended or the timer will end it.
    post(`/api/chat/${encodeURIComponent(id)}/stop`).catch(() => {});
  };
  stop.addEventListener("abort", askToStop);
  onChange(answer);

  let failure = { outcome: "lost", error: "" };
  // A browser breaks the request before it lets the page go, which is no fault of tokenmeter's.
  const leave = () => {
    failure = { outcome: "abandoned", error: "" };
  };
  addEventListener("beforeunload", leave, { signal: connection.signal });
  try {
    const response = await request("POST", "/api/chat", { ...ask, earlier: earlierFingerprints() }, connection.signal);
    for await (const lines of batchesOf(response)) {
      for (const line of lines) {
        if (line.type === "start") {
          id = line.id;
          // Another engine may have taken the port since the page last looked.
          const { endpoint } = line;
          if (endpoint)
            answer = {
              ...answer,
              author: { ...author, endpoint: endpointName(endpoint), simulated: endpoint.simulated },
            };
          if (!ask.fresh) keepFingerprint(line.fingerprint);
        } else {
          answer = advance(answer, line);
        }
      }
      if (answer.outcome === "streaming") onChange(answer);
    }
  } catch (error) {
    if (stop.aborted) failure = { outcome: "cut_off", error: "" };
    else if (id === undefined) failure = { outcome: "refused", error: messageOf(error) };
  }
  stop.removeEventListener("abort", askToStop);
  clearTimeout(graceTimer);
  connection.abort();
  // The figures so far would pass for those of a short, quick answer.
  if (answer.outcome === "streaming") answer = { ...answer, ...failure, figures: [] };
  onChange(answer);
  return answer;
}

/** Measures prefill on a prompt of the server's making, and reports `answer` with the figures beside its own. */
export async function measureFresh(ask: Ask, answer: Answer, stop: AbortSignal, onChange: (answer: Answer) => void) {
  const before = { figures: [], notices: [], ...answer.fresh, measuring: false, error: "" };
  onChange({ ...answer, fresh: { ...before, measuring: true } });
  const { outcome, figures, notices, error } = await streamAnswer(
    { ...ask, fresh: true },
    answer.author,
    stop,
    () => {},
  );
  const failure = outcome === "cut_off" ? "" : error || "It ended before the engine had answered.";
  onChange({ ...answer, fresh: outcome === "ok" ? { ...before, figures, notices } : { ...before, error: failure } });
}
