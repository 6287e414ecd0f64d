import { type Answer, isSilent, restoreAnswer } from "../chat/answer";
import { buildAsk } from "../chat/ask";
import { restoreSettings, type Settings } from "../chat/settings";
import { measureFresh, streamAnswer } from "../chat/stream";
import { authorOf, type Choice, choiceOf, restoreChoice, type Target } from "../chat/target";
import { asList, asRecord, asText, readForTab, readStored, storagePrefix, writeForTab, writeStored } from "../storage";
import { createStore } from "../store";

export const laneNames = ["A", "B", "C", "D"];
const maxRounds = 10;

export interface Lane {
  /** Whom to ask next. */
  choice: Choice;
  /** Who gave the answer. */
  asked?: Choice;
  answer?: Answer;
}

/** One prompt, and the answers to it. */
export interface Round {
  /** Empty until the user changes a lane or starts a race. */
  lanes: Lane[];
  asked: { prompt: string; settings: Settings; together: boolean };
}

/** What will be sent next. What the user has not set follows from the lanes, or from the Playground. */
interface Next {
  draft: string;
  together?: boolean;
  settings?: Settings;
}

export interface Race extends Next {
  /** Never empty. */
  rounds: Round[];
  shown: number;
  /** The storage had no room for the latest round. */
  unsaved?: boolean;
  controller?: AbortController;
}

function restoreRound(stored: unknown): Round {
  const { lanes, asked } = asRecord(stored);
  const { prompt, settings, together } = asRecord(asked);
  return {
    lanes: asList(lanes)
      .slice(0, laneNames.length)
      .map(asRecord)
      .map(({ choice, asked, answer }) => ({
        choice: restoreChoice(choice),
        asked: restoreChoice(asked ?? choice),
        answer: answer ? restoreAnswer(answer) : undefined,
      })),
    asked: {
      prompt: asText(prompt),
      settings: restoreSettings(settings),
      together: together !== false,
    },
  };
}

/** The latest round is stored with the earlier ones inside it. */
function loadRounds(): Pick<Race, "rounds" | "shown"> {
  const stored = readStored("race");
  const rounds = [...asList(asRecord(stored).earlier), stored].map(restoreRound);
  return { rounds, shown: rounds.length - 1 };
}

function loadNext(): Next {
  const { draft, together, settings } = asRecord(readForTab("race.next"));
  return {
    draft: asText(draft ?? restoreRound(readStored("race")).asked.prompt),
    together: typeof together === "boolean" ? together : undefined,
    settings: settings ? restoreSettings(settings) : undefined,
  };
}

export const race = createStore<Race>({ ...loadRounds(), ...loadNext() });

export function shownRound({ rounds, shown }: Race): Round {
  return rounds[shown] ?? restoreRound({});
}

export function changeRace(change: Partial<Race>) {
  race.set({ ...race.get(), ...change });
}

export function changeNext(change: Partial<Next>) {
  changeRace(change);
  const { draft, together, settings } = race.get();
  writeForTab("race.next", { draft, together, settings });
}

function saveRounds() {
  const { rounds } = race.get();
  changeRace({ unsaved: !writeStored("race", { ...rounds.at(-1), earlier: rounds.slice(0, -1) }) });
}

function putLanes(lanes: Lane[]) {
  const now = race.get();
  changeRace({ rounds: now.rounds.with(now.shown, { ...shownRound(now), lanes }) });
}

export function changeLanes(lanes: Lane[]) {
  putLanes(lanes);
  saveRounds();
}

export function forgetEarlierRounds() {
  changeRace({ rounds: race.get().rounds.slice(-1), shown: 0 });
  saveRounds();
}

function reportTo(place: number) {
  return (answer: Answer) =>
    putLanes(shownRound(race.get()).lanes.map((lane, i) => (i === place ? { ...lane, answer } : lane)));
}

async function run(work: (stop: AbortSignal) => Promise<unknown>) {
  if (race.get().controller) return;
  const controller = new AbortController();
  changeRace({ controller });
  await work(controller.signal);
  changeRace({ controller: undefined });
  saveRounds();
}

export function startRace(targets: Target[], asked: Round["asked"]) {
  return run(async (stop) => {
    const lanes = targets.map((target) => ({ choice: choiceOf(target), asked: choiceOf(target) }));
    const answered = race.get().rounds.filter((round) => round.lanes.some(({ answer }) => answer && !isSilent(answer)));
    const rounds = [...answered, { lanes, asked }].slice(-maxRounds);
    changeRace({ rounds, shown: rounds.length - 1 });
    const answers = [];
    for (const [place, target] of targets.entries()) {
      if (stop.aborted) break;
      const ask = buildAsk(choiceOf(target), asked.settings, asked.prompt);
      const answer = streamAnswer(ask, authorOf(target), stop, reportTo(place));
      answers.push(asked.together ? answer : await answer);
    }
    await Promise.all(answers);
  });
}

export function measureFreshPrefill(place: number) {
  return run(async (stop) => {
    const { lanes, asked } = shownRound(race.get());
    const lane = lanes[place];
    if (!lane?.asked || !lane.answer) return;
    await measureFresh(buildAsk(lane.asked, asked.settings, asked.prompt), lane.answer, stop, reportTo(place));
  });
}

addEventListener("pagehide", () => race.get().controller && saveRounds());
// Otherwise this tab's next save would erase the other's rounds.
addEventListener("storage", ({ key }) => {
  const { controller, unsaved } = race.get();
  if (key === `${storagePrefix}race` && !controller && !unsaved) changeRace(loadRounds());
});
