import { type Answer, isSilent, splitReasoning } from "../chat/answer";
import { type Ask, buildAsk, type Message } from "../chat/ask";
import type { Settings } from "../chat/settings";
import { measureFresh, streamAnswer } from "../chat/stream";
import { authorOf, choiceOf, type Target } from "../chat/target";
import { createStore } from "../store";
import {
  findConversation,
  newId,
  putTurn,
  save,
  type Turn,
  versionsOf,
  withBestShown,
  withVersionShown,
} from "./conversations";

/** One request runs at a time, since a second would slow the first. */
export const running = createStore<{ conversation: string; controller: AbortController; discard?: boolean } | null>(
  null,
);

export function stop() {
  running.get()?.controller.abort();
}

/** Ends a conversation's request, if it has one, and drops what is still to come. */
export function discardRequest(conversation: string) {
  const request = running.get();
  if (request?.conversation !== conversation) return;
  running.set({ ...request, discard: true });
  stop();
}

/** A turn with no reply is left out of later requests, since many templates demand that roles alternate. */
export function isLeftOut({ answer }: Turn): boolean {
  return !splitReasoning(answer).reply.trim();
}

export function historyOf(turns: Turn[]): Message[] {
  return turns
    .filter((turn) => !isLeftOut(turn))
    .flatMap((turn): Message[] => [
      { role: "user", content: turn.prompt },
      { role: "assistant", content: splitReasoning(turn.answer).reply },
    ]);
}

/** A tab that crashes loses no more of an answer than this. */
const savePeriodMs = 3000;

type Work = (ask: Ask, stop: AbortSignal, onChange: (answer: Answer) => void) => Promise<unknown>;

async function run(conversation: string, turn: Omit<Turn, "answer">, work: Work) {
  if (running.get()) return;
  const turns = findConversation(conversation)?.turns ?? [];
  const place = turns.findIndex(({ id }) => id === turn.id);
  const ask = buildAsk(turn.choice, turn.settings, turn.prompt, historyOf(place < 0 ? turns : turns.slice(0, place)));
  const controller = new AbortController();
  running.set({ conversation, controller });
  const done = work(ask, controller.signal, (answer) => {
    if (!running.get()?.discard) putTurn(conversation, { ...turn, answer });
  });
  save(conversation);
  const saving = setInterval(save, savePeriodMs, conversation);
  await done;
  clearInterval(saving);
  save(conversation);
  running.set(null);
}

export function send(conversation: string, prompt: string, target: Target, settings: Settings) {
  const turn = { id: newId(), prompt, choice: choiceOf(target), settings, earlier: [], later: [] };
  return run(conversation, turn, (ask, stop, onChange) => streamAnswer(ask, authorOf(target), stop, onChange));
}

export function regenerate(conversation: string, turn: Turn, target: Target, settings: Settings) {
  const earlier = versionsOf(turn).filter(({ answer }) => !isSilent(answer));
  const next = { ...turn, choice: choiceOf(target), settings, earlier, later: [] };
  const repeat = earlier.some(({ choice }) => choice.endpoint === target.endpoint.id && choice.model === target.model);
  return run(conversation, next, async (ask, stop, onChange) => {
    const answer = await streamAnswer({ ...ask, repeat }, authorOf(target), stop, onChange);
    if (!running.get()?.discard) putTurn(conversation, withBestShown({ ...next, answer }));
  });
}

export function showVersion(conversation: string, turn: Turn, place: number) {
  putTurn(conversation, withVersionShown(turn, place));
  save(conversation);
}

export function measureFreshPrefill(conversation: string, turn: Turn) {
  return run(conversation, turn, (ask, stop, onChange) => measureFresh(ask, turn.answer, stop, onChange));
}

// A reload keeps the text so far.
addEventListener("pagehide", () => {
  const request = running.get();
  if (request) save(request.conversation);
});
