import { type Answer, isBusy, isSilent, restoreAnswer } from "../chat/answer";
import { restoreSettings, type Settings } from "../chat/settings";
import { type Choice, restoreChoice } from "../chat/target";
import { asList, asNumber, asRecord, asText, readStored, storagePrefix, storedKeys, writeStored } from "../storage";
import { createStore } from "../store";

/** An answer, and what it was asked with. */
export interface Version {
  choice: Choice;
  settings: Settings;
  answer: Answer;
}

/** Its own version is the one that is shown, and that later requests carry. */
export interface Turn extends Version {
  id: string;
  prompt: string;
  earlier: Version[];
  later: Version[];
}

export function versionsOf({ earlier, choice, settings, answer, later }: Turn): Version[] {
  return [...earlier, { choice, settings, answer }, ...later];
}

export function withVersionShown(turn: Turn, place: number): Turn {
  const versions = versionsOf(turn);
  return { ...turn, ...versions[place], earlier: versions.slice(0, place), later: versions.slice(place + 1) };
}

/** An answer that did not finish gives way to the last that did, or if it is empty, to any. */
export function withBestShown(turn: Turn): Turn {
  if (turn.answer.outcome === "ok") return turn;
  const finished = turn.earlier.findLastIndex(({ answer }) => answer.outcome === "ok");
  const place = finished < 0 && isSilent(turn.answer) ? turn.earlier.length - 1 : finished;
  return place < 0 ? turn : withVersionShown(turn, place);
}

export interface Conversation {
  id: string;
  updated: number;
  turns: Turn[];
  /** The storage had no room for its latest state. */
  unsaved?: boolean;
}

// Each conversation has a key of its own, so two tabs or one damaged entry cannot spoil the others.
const keyStart = "conversation.";
export const maxConversations = 200;

export function newId(): string {
  return Date.now().toString(36) + Math.random().toString(36).slice(2, 8);
}

function restoreVersion(stored: unknown): Version {
  const { choice, settings, answer } = asRecord(stored);
  return { choice: restoreChoice(choice), settings: restoreSettings(settings), answer: restoreAnswer(answer) };
}

function restoreTurn(stored: Record<string, unknown>): Turn {
  const turn = {
    ...restoreVersion(stored),
    id: asText(stored.id),
    prompt: asText(stored.prompt),
    earlier: asList(stored.earlier).map(restoreVersion),
    later: asList(stored.later).map(restoreVersion),
  };
  return asRecord(stored.answer).outcome === "streaming" ? withBestShown(turn) : turn;
}

function load(id: string): Conversation | undefined {
  const stored = asRecord(readStored(keyStart + id));
  const turns = asList(stored.turns)
    .map(asRecord)
    .filter((turn) => asText(turn.id) && asText(turn.prompt).trim())
    .map(restoreTurn);
  return turns.length > 0 ? { id, updated: asNumber(stored.updated) ?? 0, turns } : undefined;
}

function newestFirst(list: Conversation[]): Conversation[] {
  return list.sort((a, b) => b.updated - a.updated);
}

export const conversations = createStore(
  newestFirst(storedKeys(keyStart).flatMap((key) => load(key.slice(keyStart.length)) ?? [])),
);

export function findConversation(id: string): Conversation | undefined {
  return conversations.get().find((conversation) => conversation.id === id);
}

function replace(id: string, conversation: Conversation | undefined) {
  const others = conversations.get().filter((other) => other.id !== id);
  conversations.set(newestFirst(conversation ? [conversation, ...others] : others));
}

/** Adds a turn or replaces the one with its id, in memory. A new id starts a conversation. */
export function putTurn(id: string, turn: Turn) {
  const { turns = [], updated = 0, unsaved } = findConversation(id) ?? {};
  if (turns.some((other) => other.id === turn.id)) {
    replace(id, { id, updated, unsaved, turns: turns.map((other) => (other.id === turn.id ? turn : other)) });
  } else {
    replace(id, { id, updated: Date.now(), unsaved, turns: [...turns, turn] });
  }
}

/** Nothing is ever evicted: a conversation for which there is no room is marked unsaved. */
export function save(id: string) {
  const conversation = findConversation(id);
  if (!conversation) return;
  const { updated, turns } = conversation;
  const others = conversations.get().filter((other) => other.id !== id && !other.unsaved);
  const hasPlace = others.length < maxConversations || storedKeys(keyStart).includes(keyStart + id);
  replace(id, { ...conversation, unsaved: !(hasPlace && writeStored(keyStart + id, { updated, turns })) });
}

export function deleteConversation(id: string) {
  writeStored(keyStart + id, undefined);
  replace(id, undefined);
  for (const other of conversations.get()) if (other.unsaved) save(other.id);
}

/** Whether another tab's turn lacks an answer of ours, or holds one that we saw to its end. */
function isStale(theirs: Turn, ours: Turn): boolean {
  const whole = (turn: Turn) =>
    versionsOf(turn).filter(({ answer }) => answer.outcome !== "abandoned" && !isSilent(answer));
  return whole(theirs).length < whole(ours).length;
}

/** Takes what another tab wrote, but for the turns that only this tab has or is still receiving. */
function adopt(id: string) {
  const theirs = load(id);
  const ours = findConversation(id)?.turns ?? [];
  const busy = ours.filter((turn) => isBusy(turn.answer));
  if (!theirs) return busy.length > 0 ? undefined : replace(id, undefined);
  const shared = theirs.turns.map((turn) => {
    const own = ours.find((other) => other.id === turn.id);
    return own && (isBusy(own.answer) || isStale(turn, own)) ? own : turn;
  });
  const onlyOurs = ours.filter((turn) => !shared.some((other) => other.id === turn.id));
  replace(id, { ...theirs, turns: [...shared, ...onlyOurs] });
}

addEventListener("storage", ({ key }) => {
  if (key?.startsWith(storagePrefix + keyStart)) adopt(key.slice((storagePrefix + keyStart).length));
});
