import { useRef, useState } from "preact/hooks";
import "./side-by-side.css";
import { Choice as Switch } from "../../charts/plot";
import { buildAsk } from "../chat/ask";
import { Composer, PromptCount } from "../chat/composer";
import { announce } from "../chat/reply";
import { latestSettings, SettingsFields, settingsProblem } from "../chat/settings";
import { spanOf } from "../chat/strip";
import { type Choice, choiceOf, resolveTarget, type Target } from "../chat/target";
import { NoEndpoints } from "../endpoints";
import { Button, Dialog, Notice, PageHeader, Pager } from "../kit";
import { type Endpoint, useSession } from "../session";
import { useStore } from "../store";
import { Comparison } from "./comparison";
import { LaneView } from "./lane";
import {
  changeLanes,
  changeNext,
  changeRace,
  forgetEarlierRounds,
  type Lane,
  laneNames,
  measureFreshPrefill,
  race,
  shownRound,
  startRace,
} from "./race";

/** Every model on offer, with each endpoint's first before any endpoint's second. */
function candidates(endpoints: Endpoint[]): Choice[] {
  const offered = endpoints.flatMap(({ id: endpoint, models }) =>
    (models.length > 0 ? models : [{ id: "" }]).map(({ id: model }, rank) => ({ endpoint, model, rank })),
  );
  return offered.sort((a, b) => a.rank - b.rank).map(({ endpoint, model }) => ({ endpoint, model, protocol: "" }));
}

function withAnotherLane(lanes: Lane[], endpoints: Endpoint[]): Lane[] {
  const taken = lanes.flatMap(({ choice }) => resolveTarget(choice, endpoints) ?? []);
  const all = candidates(endpoints);
  const unused = all.find((next) => !taken.some((t) => t.endpoint.id === next.endpoint && t.model === next.model));
  const choice = unused ?? all[0];
  return choice ? [...lanes, { choice }] : lanes;
}

/** The lanes that share a machine with another, as far as their addresses show. */
function crowdedLanes(targets: Target[]): string[] {
  const machines = targets.map(({ endpoint, lost }) => (lost ? undefined : endpoint.machine));
  return laneNames.filter((_, i) => machines.some((machine, k) => machine && k !== i && machine === machines[i]));
}

export function SideBySide() {
  const { endpoints } = useSession();
  const state = useStore(race);
  const { draft, controller, rounds, shown } = state;
  const { lanes: chosen, asked } = shownRound(state);
  const inherited = useStore(latestSettings);
  const settings = state.settings ?? inherited;
  const [editing, setEditing] = useState(false);
  const input = useRef<HTMLTextAreaElement>(null);

  const lanes = chosen.length > 0 ? chosen : withAnotherLane(withAnotherLane([], endpoints), endpoints);
  const targets = lanes.flatMap(({ choice }) => resolveTarget(choice, endpoints) ?? []);
  const answers = lanes.map(({ answer }) => answer);
  const axisMs = Math.max(1, ...answers.flatMap((answer) => (answer ? spanOf(answer) : [])));
  const locked = controller !== undefined;
  const sharing = crowdedLanes(targets);
  const together = state.together ?? sharing.length === 0;
  const crowded = together && sharing.length > 0;
  const lostAt = targets.findIndex(({ lost }) => lost);
  const problem =
    lostAt < 0
      ? settingsProblem(settings)
      : `The ${targets[lostAt]?.lost} of lane ${laneNames[lostAt]} is no longer listed: add it again, or choose another.`;

  const [first] = targets;
  const header = { title: "Side by side", description: "One prompt, up to four endpoints or models." };
  if (!first) {
    return (
      <>
        <PageHeader {...header} />
        <NoEndpoints />
      </>
    );
  }
  return (
    <>
      <PageHeader {...header}>
        <Switch
          label="Order"
          options={["Race", "One after another"]}
          chosen={together ? 0 : 1}
          onChoose={(index) => changeNext({ together: index === 0 })}
        />
        <Button icon="sliders" onClick={() => setEditing(true)}>
          Settings
        </Button>
        <Button
          icon="plus"
          disabled={locked || lanes.length === laneNames.length}
          onClick={() => changeLanes(withAnotherLane(lanes, endpoints))}
        >
          Add a lane
        </Button>
      </PageHeader>
      <Composer
        input={input}
        label="Prompt"
        placeholder="One prompt for every lane"
        action="Send to all"
        draft={draft}
        problem={problem}
        running={locked}
        onDraft={(text) => changeNext({ draft: text })}
        onSend={() => startRace(targets, { prompt: draft.trim(), settings, together })}
        onStop={() => controller?.abort()}
      >
        {!locked && draft.trim() && (
          <PromptCount ask={buildAsk(choiceOf(first), settings, draft.trim())} contextLength={0} />
        )}
        {settings.system.trim() && <span class="hint">with a system prompt</span>}
      </Composer>
      {crowded && (
        <Notice tone="caution">
          {new Intl.ListFormat("en").format(sharing)} share a machine, so in a race they slow each other down. For a
          fair comparison, choose "One after another".
        </Notice>
      )}
      {state.unsaved && (
        <Notice
          tone="caution"
          action={
            rounds.length > 1 && !locked && <Button onClick={forgetEarlierRounds}>Delete the earlier rounds</Button>
          }
        >
          <b>This round is not saved.</b> The browser's storage is full or switched off.
        </Notice>
      )}
      <Pager
        noun="round"
        place={shown}
        count={rounds.length}
        disabled={locked}
        onGo={(shown) => changeRace({ shown })}
      />
      {answers.some(Boolean) && <Comparison answers={answers} asked={asked} settled={!locked} />}
      <div class={`lanes of-${targets.length}`}>
        {targets.map((target, place) => (
          <LaneView
            key={`${shown} ${place}`}
            place={place}
            target={target}
            answer={answers[place]}
            axisMs={axisMs}
            locked={locked}
            onChange={(choice) => changeLanes(lanes.with(place, { ...lanes[place], choice }))}
            onRemove={lanes.length > 2 ? () => changeLanes(lanes.toSpliced(place, 1)) : undefined}
            onMeasureFresh={() => measureFreshPrefill(place)}
          />
        ))}
      </div>
      <p class="visually-hidden" role="status">
        {locked ? "Answering." : answers.map((answer, i) => answer && `${laneNames[i]}: ${announce(answer)} `)}
      </p>
      {editing && (
        <Dialog title="Settings for every lane" onClose={() => setEditing(false)}>
          <SettingsFields settings={settings} onChange={(settings) => changeNext({ settings })} />
        </Dialog>
      )}
    </>
  );
}
