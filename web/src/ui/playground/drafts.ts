import { latestSettings, restoreSettings, type Settings } from "../chat/settings";
import { type Choice, restoreChoice } from "../chat/target";
import { asRecord, asText, readForTab, readStored, writeForTab, writeStored } from "../storage";
import { createStore } from "../store";
import { findConversation } from "./conversations";

/** The conversation that is open, with what will be sent to it next. The id of a new one is "". */
export interface Draft {
  conversation: string;
  text: string;
  choice: Choice;
  settings: Settings;
  /** The storage had no room for it. */
  unsaved?: boolean;
}

const keyOf = (conversation: string) => `draft.${conversation}`;
/** They last as long as the page, whatever the storage does. */
const edited = new Map<string, Draft>();
let latestChoice = restoreChoice(readStored("choice"));

/** An untouched conversation goes on as its last turn did, and a new one as the latest did. */
function load(conversation: string): Draft {
  const stored = asRecord(edited.get(conversation) ?? readForTab(keyOf(conversation)));
  const last = findConversation(conversation)?.turns.at(-1);
  return {
    conversation,
    text: asText(stored.text),
    choice: stored.choice ? restoreChoice(stored.choice) : (last?.choice ?? latestChoice),
    settings: stored.settings ? restoreSettings(stored.settings) : (last?.settings ?? latestSettings.get()),
    unsaved: stored.unsaved === true,
  };
}

export const draft = createStore(load(""));

function show(next: Draft) {
  const before = draft.get();
  draft.set(next);
  if (next.choice !== before.choice) {
    latestChoice = next.choice;
    writeStored("choice", latestChoice);
  }
  if (next.settings !== before.settings) latestSettings.set(next.settings);
}

export function openConversation(id: string) {
  show(load(id));
}

export function changeDraft(change: Partial<Pick<Draft, "text" | "choice" | "settings">>) {
  const { conversation, text, choice, settings } = { ...draft.get(), ...change };
  const unsaved = !writeForTab(keyOf(conversation), { text, choice, settings });
  const next = { conversation, text, choice, settings, unsaved };
  edited.set(conversation, next);
  show(next);
}

export function forgetDraft(conversation: string) {
  edited.delete(conversation);
  writeForTab(keyOf(conversation), undefined);
}

/** A conversation under way stays where it is. */
export function offerEndpoint({ id }: { id: string }) {
  if (!findConversation(draft.get().conversation)) changeDraft({ choice: { endpoint: id, model: "", protocol: "" } });
}
