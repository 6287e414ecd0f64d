import { asList, readStored, writeStored } from "../storage";
import type { Ask } from "./ask";

const remembered = 1000;

/** FNV-1a. A collision only withholds a prefill speed. */
function hash(text: string): number {
  let value = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) value = Math.imul(value ^ text.charCodeAt(i), 0x01000193);
  return value;
}

/**
 * Notes that an ask is being sent, and marks it as a repeat if this model has seen its opening.
 * The engine's cache outlasts both a deleted conversation and a restart of tokenmeter.
 */
export function noteSent(ask: Ask): Ask {
  const system = ask.system ?? "";
  const first = ask.messages[0]?.content ?? "";
  const withSystem = hash(JSON.stringify([ask.endpoint, ask.model, system]));
  const opening = hash(JSON.stringify([ask.endpoint, ask.model, system, first]));
  const sent = asList(readStored("sent"));
  const others = sent.filter((other) => other !== withSystem && other !== opening);
  writeStored("sent", [...others, withSystem, opening].slice(-remembered));
  const systemIsMuch = 4 * system.length > system.length + first.length;
  return sent.includes(opening) || (systemIsMuch && sent.includes(withSystem)) ? { ...ask, repeat: true } : ask;
}
