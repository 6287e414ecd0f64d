import { useState } from "preact/hooks";
import "./reply.css";
import { Badge, Button, CopyButton, Notice } from "../kit";
import { Code } from "../markdown/code";
import { Markdown } from "../markdown/markdown";
import { type Answer, type Author, isSilent, splitReasoning } from "./answer";
import { decodeKey, prefillKey, spokenFigure } from "./figures";

const failures = new Map([
  ["connect", "The endpoint could not be reached."],
  ["http", "The endpoint refused the request."],
  ["rate_limited", "The endpoint is limiting requests."],
  ["stream_error", "The endpoint reported an error."],
  ["truncated", "The endpoint broke off before the end."],
  ["malformed", "The endpoint sent something unreadable."],
  ["timeout", "The endpoint took too long."],
  ["refused", "Nothing was sent."],
  ["lost", "The connection to tokenmeter itself was lost."],
]);

export function Byline({ author, protocol }: { author: Author; protocol?: string }) {
  return (
    <div class="byline">
      <b>{author.model || "Default model"}</b>
      {author.simulated && <Badge tone="caution">Simulated</Badge>}
      <small>{[author.endpoint, protocol].filter(Boolean).join(" · ")}</small>
    </div>
  );
}

function Reasoning({ text, thinking }: { text: string; thinking: boolean }) {
  // It folds when the reply starts, unless the reader has chosen.
  const [chosen, setChosen] = useState<boolean>();
  const open = chosen ?? thinking;
  return (
    <div class="reasoning">
      <button type="button" aria-expanded={open} onClick={() => setChosen(!open)}>
        {thinking ? "Reasoning…" : "Reasoning"}
      </button>
      {open && <Markdown text={text} streaming={thinking} />}
    </div>
  );
}

/** Copies an answer, and switches between its Markdown and its raw text. */
export function ReplyActions({ answer, raw, onRaw }: { answer: Answer; raw: boolean; onRaw(raw: boolean): void }) {
  const { reply } = splitReasoning(answer);
  if (isSilent(answer)) return null;
  return (
    <>
      {reply && <CopyButton text={reply} label="Copy the answer" />}
      <Button variant="quiet" aria-pressed={raw} onClick={() => onRaw(!raw)}>
        Raw text
      </Button>
    </>
  );
}

function RawReply({ answer: { reasoning, text, toolCall, outcome } }: { answer: Answer }) {
  return (
    <div class="reply" aria-busy={outcome === "streaming"}>
      {reasoning && <pre class="raw reasoning">{reasoning}</pre>}
      {text && <pre class="raw">{text}</pre>}
      {toolCall && <pre class="raw">{toolCall}</pre>}
    </div>
  );
}

export function Reply({ answer, raw }: { answer: Answer; raw: boolean }) {
  if (raw && !isSilent(answer)) return <RawReply answer={answer} />;
  const { reasoning, reply } = splitReasoning(answer);
  const streaming = answer.outcome === "streaming";
  const silent = !reasoning.trim() && !reply && !answer.toolCall;
  return (
    <div class="reply" aria-busy={streaming}>
      {reasoning.trim() && <Reasoning text={reasoning} thinking={streaming && !reply && !answer.toolCall} />}
      {reply && <Markdown text={reply} streaming={streaming} />}
      {answer.toolCall && <Code title="tool call" language="json" text={answer.toolCall} />}
      {silent && streaming && (
        <p class="waiting">
          <i class="spinner" /> Waiting for the first token…
        </p>
      )}
      {silent && answer.outcome === "ok" && <p class="waiting">The model answered with nothing.</p>}
    </div>
  );
}

/** Says how an answer ended, unless the model simply finished. */
export function Ending({ answer }: { answer: Answer }) {
  switch (answer.outcome) {
    case "streaming":
    case "ok":
      return null;
    case "cut_off":
      return <p class="hint">Stopped before the end. {answer.error}</p>;
    case "abandoned":
      return <Notice tone="caution">Unfinished: its tab was closed or reloaded, or is still receiving it.</Notice>;
    default:
      return (
        <Notice tone="bad">
          <b>{failures.get(answer.outcome) ?? "The answer failed."}</b> {answer.error}
          {(answer.text || answer.reasoning) && <div>The text so far is kept.</div>}
        </Notice>
      );
  }
}

/** What a screen reader hears, in place of every token. A failure is an alert of its own. */
export function announce(answer: Answer | undefined): string {
  if (answer?.outcome === "streaming") return "Answering.";
  if (answer?.outcome === "cut_off") return "Stopped.";
  if (answer?.outcome !== "ok") return "";
  return `Answered. Prefill: ${spokenFigure(answer, prefillKey)}. Decode: ${spokenFigure(answer, decodeKey)}.`;
}
