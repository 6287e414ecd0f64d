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
import { Button, Dialog, Notice, PageHeader } from "../kit";
import { type Endpoint, useSession } from "../session";
import { useStore } from "../store";
import { Comparison } from "./comparison";
import { LaneView } from "./lane";
import { changeRace, type Lane, laneNames, measureFreshPrefill, type Race, race, saveRace, startRace } from "./race";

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
  const machines = targets.map(({ endpoint: { url, simulated } }) => {
    const host = /\/\/(\[.*\]|[^:/]*)/.exec(url)?.[1] ?? url;
    return simulated ? url : host.replace(/^(127\..*|\[::1\])$/, "localhost");
  });
  return laneNames.filter((_, i) => machines.some((machine, k) => k !== i && machine === machines[i]));
}

export function SideBySide() {
  const { endpoints } = useSession();
  const { draft, together, asked, controller, lanes: chosen } = useStore(race);
  const settings = useStore(latestSettings);
  const [editing, setEditing] = useState(false);
  const input = useRef<HTMLTextAreaElement>(null);

  const lanes = chosen.length > 0 ? chosen : withAnotherLane(withAnotherLane([], endpoints), endpoints);
  const targets = lanes.flatMap(({ choice }) => resolveTarget(choice, endpoints) ?? []);
  const answers = lanes.map(({ answer }) => answer);
  const axisMs = Math.max(1, ...answers.flatMap((answer) => (answer ? spanOf(answer) : [])));
  const locked = controller !== undefined;
  const crowded = together ? crowdedLanes(targets) : [];
  const change = (next: Partial<Race>) => {
    changeRace(next);
    saveRace();
  };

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
          onChoose={(index) => change({ together: index === 0 })}
        />
        <Button icon="sliders" onClick={() => setEditing(true)}>
          Settings
        </Button>
        <Button
          icon="plus"
          disabled={locked || lanes.length === laneNames.length}
          onClick={() => change({ lanes: withAnotherLane(lanes, endpoints) })}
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
        problem={settingsProblem(settings)}
        running={locked}
        onDraft={(text) => changeRace({ draft: text })}
        onSend={() => startRace(targets, settings)}
        onStop={() => controller?.abort()}
      >
        {!locked && draft.trim() && (
          <PromptCount ask={buildAsk(choiceOf(first), settings, draft.trim())} contextLength={0} />
        )}
        {settings.system.trim() && <span class="hint">with a system prompt</span>}
      </Composer>
      {crowded.length > 0 && (
        <Notice tone="caution">
          {new Intl.ListFormat("en").format(crowded)} share a server, so in a race they slow each other down. For a fair
          comparison, choose "One after another".
        </Notice>
      )}
      {answers.some(Boolean) && <Comparison answers={answers} together={asked.together} settled={!locked} />}
      <div class={`lanes of-${targets.length}`}>
        {targets.map((target, place) => (
          <LaneView
            key={place}
            place={place}
            target={target}
            answer={answers[place]}
            axisMs={axisMs}
            locked={locked}
            onChange={(choice) => change({ lanes: lanes.with(place, { choice }) })}
            onRemove={lanes.length > 2 ? () => change({ lanes: lanes.toSpliced(place, 1) }) : undefined}
            onMeasureFresh={() => measureFreshPrefill(place)}
          />
        ))}
      </div>
      <p class="visually-hidden" role="status">
        {locked ? "Answering." : answers.map((answer, i) => answer && `${laneNames[i]}: ${announce(answer)} `)}
      </p>
      {editing && (
        <Dialog title="Settings for every lane" onClose={() => setEditing(false)}>
          <SettingsFields settings={settings} onChange={latestSettings.set} />
        </Dialog>
      )}
    </>
  );
}
