import { useEffect, useState } from "preact/hooks";
import { LiveCharts, type TimeAxis } from "../../charts/live";
import { Choice } from "../../charts/plot";
import { usePoll } from "../api";
import { Command } from "../command";
import { EmptyState, ErrorState, Loading, Notice, PageHeader, Panel } from "../kit";
import { useSession } from "../session";
import { Cards, Footnotes, type Section, Tables } from "../view";
import { Delays, type Explanation } from "./delays";

interface UsageReply extends Section {
  requests: number;
  times: number[];
  explanation: Explanation;
  refresh_ms: number;
}

const ranges = [
  { name: "1 hour", days: 1, step: "minute" },
  { name: "24 hours", days: 1, step: "hour" },
  { name: "7 days", days: 7, step: "hour" },
  { name: "30 days", days: 30, step: "day" },
  { name: "1 year", days: 365, step: "day" },
] as const;
const splits = [
  { name: "By model", by: "model" },
  { name: "By caller", by: "key" },
] as const;
const firstRange = 1;
const timeFormat = { month: "short", day: "numeric", hour: "numeric", minute: "numeric", hourCycle: "h23" } as const;
const steps = {
  minute: { seconds: 60, clock: "time", format: timeFormat },
  hour: { seconds: 3600, clock: "time", format: timeFormat },
  day: { seconds: 86_400, clock: "date", format: { dateStyle: "medium" } },
} as const;
const firstPollMs = 3000;
const description = "The tokens, latency and cost of what went through the proxy.";

export function Usage() {
  if (useSession().has_ledger) return <Ledger />;
  return (
    <>
      <PageHeader title="Usage" description={description} />
      <Panel>
        <EmptyState icon="bars" title="No ledger was given">
          <p>
            Put the proxy in front of your engine and point your applications at it. It writes a row for each request.
          </p>
          <Command text="tokenmeter proxy http://127.0.0.1:8080 --db tokenmeter.db" />
          <p>
            Then start this page with the same file. Add <code>--prices prices.yaml</code> to see cost.
          </p>
          <Command text="tokenmeter ui http://127.0.0.1:8080 --db tokenmeter.db" />
        </EmptyState>
      </Panel>
    </>
  );
}

function Ledger() {
  const [rangeAt, setRangeAt] = useState(firstRange);
  const [splitAt, setSplitAt] = useState(0);
  const { name, days, step } = ranges[rangeAt] ?? ranges[firstRange];
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const query = new URLSearchParams({ days: `${days}`, step, by: (splits[splitAt] ?? splits[0]).by, zone });
  // The server sets the pace, since a large ledger is slow to read.
  const [pollMs, setPollMs] = useState(firstPollMs);
  const { data, error, reload } = usePoll<UsageReply>(`/api/usage?${query}`, pollMs);
  useEffect(() => setPollMs((last) => Math.max(last, data?.refresh_ms ?? 0)), [data]);

  return (
    <>
      <PageHeader title="Usage" description={description}>
        <Choice label="Split the bars" options={splits.map((s) => s.name)} chosen={splitAt} onChoose={setSplitAt} />
        <Choice label="Range" options={ranges.map((r) => r.name)} chosen={rangeAt} onChoose={setRangeAt} />
      </PageHeader>
      {data && error && <Notice tone="bad">These figures are no longer being updated. {error}</Notice>}
      {!data ? (
        error ? (
          <ErrorState title="The ledger cannot be read" message={error} onRetry={reload} />
        ) : (
          <Loading label="Reading the ledger…" />
        )
      ) : data.requests === 0 ? (
        <Panel>
          <EmptyState icon="bars" title={`No request in the last ${name.replace("1 ", "")}`}>
            <p>Send one through the proxy and it appears here, or choose a longer range.</p>
          </EmptyState>
        </Panel>
      ) : (
        <Totals usage={data} step={step} zone={zone} />
      )}
    </>
  );
}

function Totals({ usage, step, zone }: { usage: UsageReply; step: keyof typeof steps; zone: string }) {
  const { seconds, clock, format } = steps[step];
  const formatter = new Intl.DateTimeFormat("en", format);
  const axis: TimeAxis = {
    times: usage.times,
    from: (usage.times[0] ?? 0) - seconds / 2,
    to: (usage.times.at(-1) ?? 0) + seconds / 2,
    clock,
    describe: (time) => formatter.format(1000 * time),
  };
  return (
    <>
      <Panel
        class="stacked"
        title={`By the ${step}`}
        description={`In the time zone ${zone}. The last ${step} is not over.`}
      >
        <Cards cards={usage.cards} />
        <LiveCharts charts={usage.charts ?? []} axis={axis} />
        <Footnotes notes={usage.notes} />
      </Panel>
      <Delays explanation={usage.explanation} />
      <Tables tables={usage.tables} />
    </>
  );
}
