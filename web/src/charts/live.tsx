import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { tickLabel } from "./format";
import { Cursor, Legend, useWidth } from "./plot";
import { type Chart, legendEntry, nearest, plotOptions, showMoment, timeAt } from "./series";
import "./live.css";

export interface TimeAxis {
  /** In seconds, and shared by every series. */
  times: number[];
  from: number;
  to: number;
  /** Whether the seconds are Unix time, and then what the ticks name. */
  clock?: "time" | "date";
  /** Writes a moment for the readout. */
  describe(time: number): string;
}

const plotHeight = 150;

/** A grid of charts that share a cursor, and take new data without being rebuilt. Blocks are stacked. */
export function LiveCharts({ charts, axis }: { charts: Chart[]; axis: TimeAxis }) {
  // A time, not an index, so that the cursor stays on its sample while the data moves.
  const [moment, setMoment] = useState<number | null>(null);
  const at = moment === null || axis.times.length === 0 ? null : nearest(axis.times, moment);
  const onMove = (to: number | null) => setMoment(to === null ? null : (axis.times[to] ?? null));
  return (
    <div class="live-charts">
      {charts.map((chart) => (
        <LiveChart key={chart.title} {...{ chart, axis, at, onMove }} />
      ))}
    </div>
  );
}

function LiveChart(props: { chart: Chart; axis: TimeAxis; at: number | null; onMove(at: number | null): void }) {
  const { chart, axis, at, onMove } = props;
  const [ref, width] = useWidth<HTMLElement>();
  const moment = at === null ? undefined : axis.times[at];
  const entries = chart.series.map((s) => legendEntry(chart, s, at));
  const when = moment === undefined ? "" : axis.describe(moment);
  const locate = (across: number) => nearest(axis.times, timeAt(across, width, axis.from, axis.to));
  const isEmpty = chart.series.every((s) => s.values.every((value) => value === null));
  return (
    <figure ref={ref} class="live-chart">
      <figcaption>
        <span>
          <b>{chart.title}</b> {chart.unit !== "share" && chart.unit}
        </span>
        <span>{when}</span>
      </figcaption>
      <Cursor
        label={chart.title}
        count={Math.max(axis.times.length, 1)}
        at={at}
        text={when && `${when}. ${entries.map(({ name, value }) => `${name}: ${value}`).join(". ")}`}
        onMove={onMove}
        locate={locate}
      >
        {width > 0 && <Plot {...{ chart, axis, width, moment }} />}
        {isEmpty && <span class="no-data">No data</span>}
      </Cursor>
      <Legend entries={entries} />
    </figure>
  );
}

/** Stacked blocks are drawn tallest first, each over the last. */
function drawnSeries(chart: Chart): Chart["series"] {
  if (!chart.series.every((s) => s.shape === "block")) return chart.series;
  const tops: number[] = [];
  const raise = (value: number | null, i: number) => {
    if (value === null) return null;
    tops[i] = (tops[i] ?? 0) + value;
    return tops[i];
  };
  return chart.series.map((s) => ({ ...s, values: s.values.map(raise) })).reverse();
}

function Plot({ chart, axis, width, moment }: { chart: Chart; axis: TimeAxis; width: number; moment?: number }) {
  const host = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const latestAxis = useRef(axis);
  latestAxis.current = axis;
  const look = JSON.stringify([chart.unit, axis.clock, width, chart.series.map((s) => [s.color, s.shape])]);

  useLayoutEffect(() => {
    if (!host.current) return;
    const made = new uPlot(
      liveOptions(chart, width, () => latestAxis.current),
      [[]],
      host.current,
    );
    plot.current = made;
    return () => made.destroy();
  }, [look]);
  useLayoutEffect(() => {
    plot.current?.setData([axis.times, ...drawnSeries(chart).map((s) => s.values)]);
  }, [look, chart, axis.from, axis.to]);
  useLayoutEffect(() => showMoment(plot.current, moment), [look, chart, moment]);
  return <div ref={host} />;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const dayFormat = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
const minuteFormat = new Intl.DateTimeFormat("en", { timeStyle: "short", hourCycle: "h23" });
const [minute, hour, day] = [60, 3600, 86_400];
const clockSteps = {
  time: [
    minute,
    2 * minute,
    5 * minute,
    hour,
    2 * hour,
    3 * hour,
    6 * hour,
    12 * hour,
    day,
    2 * day,
    7 * day,
    15 * day,
  ],
  date: [day, 2 * day, 3 * day, 7 * day, 15 * day, 30 * day, 60 * day, 90 * day, 180 * day],
};

function clockLabel(seconds: number, step: number): string {
  return (step >= day ? dayFormat : minuteFormat).format(1000 * seconds);
}

function liveOptions(chart: Chart, width: number, axis: () => TimeAxis): uPlot.Options {
  // The values come later, by setData.
  const base = plotOptions({ ...chart, series: drawnSeries(chart).map((s) => ({ ...s, values: [] })) }, width);
  const [x, y] = base.axes ?? [];
  const { clock } = axis();
  const clockAxis: uPlot.Axis | undefined = clock && {
    incrs: clockSteps[clock],
    space: 56,
    values: (_plot, ticks, _axis, _space, step) => ticks.map((tick) => clockLabel(tick, step)),
  };
  const shortLabels: uPlot.Axis = {
    values: (_plot, ticks) =>
      ticks.map(((ticks.at(-1) ?? 0) < 10_000 ? tickLabel : compact.format) as (tick: number) => string),
  };
  return {
    ...base,
    height: plotHeight,
    scales: { ...base.scales, x: { time: clock !== undefined, range: () => [axis().from, axis().to] } },
    axes: [
      { ...x, ...clockAxis },
      { ...y, space: 28, ...(chart.unit !== "share" && shortLabels) },
    ],
  };
}
