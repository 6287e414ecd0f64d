import { type Answer, restoreAnswer } from "../chat/answer";
import { buildAsk } from "../chat/ask";
import { noteSent } from "../chat/sent";
import { restoreSettings, type Settings } from "../chat/settings";
import { measureFresh, streamAnswer } from "../chat/stream";
import { authorOf, type Choice, choiceOf, restoreChoice, type Target } from "../chat/target";
import { asList, asRecord, asText, readStored, writeStored } from "../storage";
import { createStore } from "../store";

export const laneNames = ["A", "B", "C", "D"];

export interface Lane {
  choice: Choice;
  answer?: Answer;
}

export interface Race {
  /** Empty until the user changes a lane or starts a race. */
  lanes: Lane[];
  draft: string;
  together: boolean;
  /** What the answers were asked with. */
  asked: { prompt: string; settings: Settings; together: boolean };
  controller?: AbortController;
}

function restoreRace(stored: unknown): Race {
  const { lanes, together, asked } = asRecord(stored);
  const { prompt, settings, together: askedTogether } = asRecord(asked);
  return {
    lanes: asList(lanes)
      .slice(0, laneNames.length)
      .map(asRecord)
      .map(({ choice, answer }) => ({
        choice: restoreChoice(choice),
        answer: answer ? restoreAnswer(answer) : undefined,
      })),
    draft: asText(prompt),
    together: together !== false,
    asked: { prompt: asText(prompt), settings: restoreSettings(settings), together: askedTogether !== false },
  };
}

export const race = createStore(restoreRace(readStored("race")));

export function changeRace(change: Partial<Race>) {
  race.set({ ...race.get(), ...change });
}

/** Where the answers do not fit, the lanes alone are kept. */
export function saveRace() {
  const { lanes, together, asked } = race.get();
  if (!writeStored("race", { lanes, together, asked })) {
    writeStored("race", { lanes: lanes.map(({ choice }) => ({ choice })), together });
  }
}

function reportTo(place: number) {
  return (answer: Answer) =>
    changeRace({ lanes: race.get().lanes.map((lane, i) => (i === place ? { ...lane, answer } : lane)) });
}

async function run(work: (stop: AbortSignal) => Promise<unknown>) {
  if (race.get().controller) return;
  const controller = new AbortController();
  changeRace({ controller });
  await work(controller.signal);
  changeRace({ controller: undefined });
  saveRace();
}

export function startRace(targets: Target[], settings: Settings) {
  return run(async (stop) => {
    const { draft, together } = race.get();
    const prompt = draft.trim();
    changeRace({
      lanes: targets.map((target) => ({ choice: choiceOf(target) })),
      asked: { prompt, settings, together },
    });
    const answers = [];
    for (const [place, target] of targets.entries()) {
      if (stop.aborted) break;
      const ask = noteSent(buildAsk(choiceOf(target), settings, prompt));
      const answer = streamAnswer(ask, authorOf(target), stop, reportTo(place));
      answers.push(together ? answer : await answer);
    }
    await Promise.all(answers);
  });
}

export function measureFreshPrefill(place: number) {
  return run(async (stop) => {
    const { lanes, asked } = race.get();
    const { choice, answer } = lanes[place] ?? {};
    if (choice && answer)
      await measureFresh(buildAsk(choice, asked.settings, asked.prompt), answer, stop, reportTo(place));
  });
}

addEventListener("pagehide", () => race.get().controller && saveRace());
