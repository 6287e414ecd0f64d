import { type Sampling, type Settings, samplingOf } from "./settings";
import type { Choice } from "./target";

export interface Message {
  role: "user" | "assistant";
  content: string;
}

export interface Ask extends Sampling {
  endpoint: string;
  model: string;
  protocol?: string;
  system?: string;
  messages: Message[];
  /** The engine may have this prompt in its cache. */
  repeat?: boolean;
  /** Measure prefill on a prompt that no cache has seen, in place of this one. */
  fresh?: boolean;
}

export function buildAsk(choice: Choice, settings: Settings, prompt: string, history: Message[] = []): Ask {
  return {
    endpoint: choice.endpoint,
    model: choice.model.trim(),
    protocol: choice.protocol || undefined,
    ...samplingOf(settings),
    system: settings.system.trim() || undefined,
    messages: [...history, { role: "user", content: prompt }],
  };
}
