import { useState } from "preact/hooks";
import { LiveCharts, type TimeAxis } from "../../charts/live";
import { Choice } from "../../charts/plot";
import type { Chart } from "../../charts/series";
import { usePoll } from "../api";
import { Badge, EmptyState, ErrorState, Loading, Notice, PageHeader, Panel, type Tone } from "../kit";
import { type Card, Cards, Footnotes } from "../view";
import "./engines.css";

/** An Outline of internal/top. */
interface Row {
  state: keyof typeof states;
  trouble: string;
  subject: string;
  role: string;
  caveats: string[];
  cards: Card[];
  end: string;
  charts: Chart[];
}

interface Engine {
  id: string;
  url: string;
  engine: string;
  simulated: boolean;
  rows: Row[];
  rows_left_out: number;
}

interface EnginesReply {
  step_s: number;
  window_s: number;
  engines: Engine[];
}

const states = {
  up: ["Live", "good"],
  connecting: ["Connecting", undefined],
  late: ["Not answering", "caution"],
  down: ["Down", "bad"],
  off: ["No metrics", "caution"],
  denied: ["Refused", "bad"],
  unreadable: ["Unreadable", "bad"],
} satisfies Record<string, [string, Tone | undefined]>;

const pollMs = 1000;
const spanMinutes = [2, 5];
const secondFormat = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

export function Engines() {
  const { data, error, reload } = usePoll<EnginesReply>("/api/engines", pollMs);
  const [span, setSpan] = useState(0);
  return (
    <>
      <PageHeader
        title="Engines"
        description={`What each engine says of itself, over all its callers.${data ? ` Rates and means cover ${data.window_s} s.` : ""}`}
      >
        <Choice label="Span" options={spanMinutes.map((m) => `${m} minutes`)} chosen={span} onChoose={setSpan} />
      </PageHeader>
      {/* Old figures are not kept on show, since they would pass for live ones. */}
      {error ? (
        <ErrorState title="The engines cannot be watched" message={error} onRetry={reload} />
      ) : !data ? (
        <Loading />
      ) : data.engines.length === 0 ? (
        <EmptyState icon="pulse" title="No engine to watch">
          <p>Add one under Endpoints, at the top of the page.</p>
        </EmptyState>
      ) : (
        data.engines.map((engine) => (
          <EnginePanels key={engine.id} engine={engine} step={data.step_s} seconds={60 * (spanMinutes[span] ?? 1)} />
        ))
      )}
    </>
  );
}

function EnginePanels({ engine, step, seconds }: { engine: Engine; step: number; seconds: number }) {
  return (
    <>
      {engine.rows.map((row) => (
        <RowPanel key={`${row.subject} ${row.role}`} {...{ engine, row, step, seconds }} />
      ))}
      {engine.rows_left_out > 0 && (
        <Notice>
          {engine.url} has {engine.rows_left_out} more models. <code>tokenmeter top</code> lists them all.
        </Notice>
      )}
    </>
  );
}

/** Keeps the last seconds of a row's charts. */
function recent(row: Row, step: number, seconds: number): { charts: Chart[]; axis: TimeAxis } {
  const to = Date.parse(row.end) / 1000;
  const count = Math.min(Math.round(seconds / step), row.charts[0]?.series[0]?.values.length ?? 0);
  const times = Array.from({ length: count }, (_, i) => to - (count - 1 - i) * step);
  const charts = row.charts.map((chart) => ({
    ...chart,
    series: chart.series.map((s) => ({ ...s, values: s.values.slice(-count) })),
  }));
  return {
    charts,
    axis: { times, from: to - seconds, to, clock: "time", describe: (t) => secondFormat.format(1000 * t) },
  };
}

function RowPanel({ engine, row, step, seconds }: { engine: Engine; row: Row; step: number; seconds: number }) {
  const [label, tone] = states[row.state];
  return (
    <Panel
      class={`stacked engine engine-${row.state}`}
      title={row.subject || engine.engine || engine.url}
      description={[row.role, row.subject && engine.engine, engine.url].filter(Boolean).join(" · ")}
      actions={
        <>
          {engine.simulated && <Badge tone="caution">Simulated</Badge>}
          <Badge tone={tone}>
            <i class="engine-light" /> {label}
          </Badge>
        </>
      }
    >
      {row.state === "connecting" && row.charts.length === 0 && <Loading label="Reading its metrics…" />}
      {row.state !== "connecting" && row.trouble && <Trouble tone={tone} text={row.trouble} />}
      <Cards cards={row.cards} />
      {row.charts.length > 0 && <LiveCharts {...recent(row, step, seconds)} />}
      <Footnotes notes={row.caveats} />
    </Panel>
  );
}

/** Its age changes each second, which an alert would read out each time. */
function Trouble({ tone, text }: { tone: Tone | undefined; text: string }) {
  return <p class={`engine-trouble ${tone}`}>{text}</p>;
}
