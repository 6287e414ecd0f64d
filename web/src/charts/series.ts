// What the report's timeline and the live charts share.
import uPlot from "uplot";
import { figure, tickLabel } from "./format";
import { colorAt, colors } from "./palette";
import type { LegendEntry } from "./plot";

export interface Series {
  name: string;
  color: number;
  /** A dotted line shows where its samples are, and blocks are bars. */
  shape: "line" | "dashed" | "dotted" | "block";
  /** A null is a gap. */
  values: (number | null)[];
}

/** A Chart of internal/view. */
export interface Chart<S extends Series = Series> {
  title: string;
  /** A "share" runs from 0 to 1, and is shown as a percentage. Without a unit, it is a count. */
  unit: string;
  series: S[];
}

const axisWidth = 52;
const rightPadding = 14;
const wholeSteps = Array.from({ length: 12 }, (_, power) => [1, 2, 5].map((m) => m * 10 ** power)).flat();

export function nearest(times: number[], moment: number): number {
  const distances = times.map((time) => Math.abs(time - moment));
  return distances.indexOf(Math.min(...distances));
}

/** The time at a share of a chart's width. */
export function timeAt(across: number, width: number, from: number, to: number): number {
  return from + ((across * width - axisWidth) / (width - axisWidth - rightPadding)) * (to - from);
}

/** A series in the legend, with its value at an index unless that is null. */
export function legendEntry({ unit }: Chart, { name, color, shape, values }: Series, at: number | null): LegendEntry {
  const entry = { name, color: colorAt(color), shape: shape === "dotted" ? "line" : shape } as const;
  if (at === null) return { ...entry, value: "" };
  const value = values[at];
  return { ...entry, value: unit === "share" && typeof value === "number" ? `${figure(100 * value)}%` : figure(value) };
}

/** Draws the cursor at a moment, or hides it. */
export function showMoment(plot: uPlot | null, moment: number | undefined) {
  plot?.setCursor({ left: moment === undefined ? -10 : plot.valToPos(moment, "x"), top: 0 });
}

/** How uPlot draws a chart, but for its height and its range of time. */
export function plotOptions(chart: Chart, width: number): Omit<uPlot.Options, "height"> {
  const share = chart.unit === "share";
  const counted = chart.unit === "";
  const axis = {
    stroke: "#7a8597",
    font: "11px system-ui, sans-serif",
    grid: { stroke: `${colors.grey}2e`, width: 1 },
    ticks: { show: false },
  };
  return {
    width,
    padding: [8, rightPadding, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false } },
    scales: {
      y: { range: (_plot, _min, max) => [0, share ? 1 : 1.1 * max || 1] },
    },
    axes: [
      { ...axis, size: 24, space: 70, values: (_plot, ticks) => ticks.map((tick) => `${tickLabel(tick)} s`) },
      {
        ...axis,
        size: axisWidth,
        space: 24,
        ...(counted && { incrs: wholeSteps }),
        values: (_plot, ticks) => ticks.map((tick) => (share ? `${tickLabel(100 * tick)}%` : tickLabel(tick))),
      },
    ],
    series: [
      {},
      ...chart.series.map((s, i): uPlot.Series => {
        const color = colorAt(s.color);
        if (s.shape === "block") {
          return { fill: color, width: 0, paths: uPlot.paths.bars?.({ size: [0.7, 16] }), points: { show: false } };
        }
        const sparse = s.shape === "dotted" && s.values.length < width / 12;
        return {
          stroke: color,
          fill: i === 0 && !s.values.includes(null) ? `${color}18` : undefined,
          width: 1.5,
          dash: s.shape === "dashed" ? [4 * devicePixelRatio, 3 * devicePixelRatio] : undefined,
          points: { show: sparse, filter: sparse ? undefined : lonePoints, size: 4, fill: color },
        };
      }),
    ],
  };
}

/** A value between two gaps has no line, so it gets a dot. */
function lonePoints(plot: uPlot, series: number): number[] {
  const own = Array.from(plot.data[series] ?? [], (value, i) => ({ value, i })).filter((p) => p.value !== undefined);
  const known = (k: number) => typeof own[k]?.value === "number";
  return own.filter((_, k) => known(k) && !known(k - 1) && !known(k + 1)).map((p) => p.i);
}
