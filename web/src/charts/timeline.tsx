import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { figure, tickLabel } from "./format";
import { colorAt, colors } from "./palette";
import { Cursor, Legend, useWidth } from "./plot";

export interface TimelineSeries {
  name: string;
  color: number;
  /** A dotted line shows where its samples are, and blocks are bars. */
  shape: "line" | "dashed" | "dotted" | "block";
  /** Which of the timeline's lists of seconds it goes with. */
  times: number;
  /** A null is a gap. */
  values: (number | null)[];
}

export interface TimelinePanel {
  title: string;
  /** A "share" runs from 0 to 1, and is shown as a percentage. Without a unit, it is a count. */
  unit: string;
  series: TimelineSeries[];
}

export interface TimelineProps {
  times: number[][];
  panels: TimelinePanel[];
}

const plotHeight = 128;
export const axisWidth = 52;
export const rightPadding = 14;
const wholeSteps = Array.from({ length: 12 }, (_, power) => [1, 2, 5].map((m) => m * 10 ** power)).flat();

export function nearest(times: number[], moment: number): number {
  const distances = times.map((time) => Math.abs(time - moment));
  return distances.indexOf(Math.min(...distances));
}

/** Panels that share a time axis and a cursor. The time before zero is shaded. */
export function Timeline({ times, panels }: TimelineProps) {
  const [ref, width] = useWidth<HTMLElement>();
  const [at, setAt] = useState<number | null>(null);
  const moments = useMemo(() => [...new Set(times.flat())].sort((a, b) => a - b), [times]);
  const from = Math.min(moments[0] ?? 0, 0);
  const to = Math.max(moments.at(-1) ?? 0, from + 0.001);
  const moment = at === null ? undefined : moments[at];

  const valueAt = (panel: TimelinePanel, series: TimelineSeries) => {
    if (moment === undefined) return "";
    const value = series.values[nearest(times[series.times] ?? [], moment)];
    return panel.unit === "share" && typeof value === "number" ? `${figure(100 * value)}%` : figure(value);
  };
  const spoken = panels.flatMap((panel) => panel.series.map((s) => `${panel.title}, ${s.name}: ${valueAt(panel, s)}`));
  const when = moment === undefined ? "" : `At ${figure(moment)} s`;
  const locate = (across: number) =>
    nearest(moments, from + ((across * width - axisWidth) / (width - axisWidth - rightPadding)) * (to - from));

  return (
    <figure ref={ref}>
      <Cursor
        label="Time"
        count={moments.length}
        at={at}
        text={when && `${when}. ${spoken.join(". ")}`}
        onMove={setAt}
        locate={locate}
      >
        {panels.map((panel) => (
          <div class="panel" key={panel.title}>
            <div class="toolbar">
              <p class="caption">
                <b>{panel.title}</b> {panel.unit !== "share" && panel.unit}
              </p>
              <Legend
                entries={panel.series.map((s) => ({
                  name: s.name,
                  color: colorAt(s.color),
                  shape: s.shape === "dotted" ? "line" : s.shape,
                  value: valueAt(panel, s),
                }))}
              />
            </div>
            {width > 0 && <Plot {...{ times, panel, width, from, to, moment }} />}
          </div>
        ))}
      </Cursor>
      <p class="readout">{when}</p>
    </figure>
  );
}

interface PlotProps {
  times: number[][];
  panel: TimelinePanel;
  width: number;
  from: number;
  to: number;
  moment: number | undefined;
}

function Plot({ times, panel, width, from, to, moment }: PlotProps) {
  const host = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  useLayoutEffect(() => {
    if (!host.current) return;
    // Joining leaves undefined where a series merely has no point, and only a null breaks its line.
    const data = uPlot.join(panel.series.map((s) => [times[s.times] ?? [], s.values]));
    const made = new uPlot(options(panel, width, from, to), data, host.current);
    plot.current = made;
    return () => made.destroy();
  }, [times, panel, width, from, to]);
  useLayoutEffect(() => {
    plot.current?.setCursor({ left: moment === undefined ? -10 : plot.current.valToPos(moment, "x"), top: 0 });
  }, [moment]);
  return <div ref={host} />;
}

export function options(panel: TimelinePanel, width: number, from: number, to: number): uPlot.Options {
  const share = panel.unit === "share";
  const counted = panel.unit === "";
  const axis = {
    stroke: "#7a8597",
    font: "11px system-ui, sans-serif",
    grid: { stroke: `${colors.grey}2e`, width: 1 },
    ticks: { show: false },
  };
  return {
    width,
    height: plotHeight,
    padding: [8, rightPadding, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false } },
    scales: {
      x: { time: false, range: [from, to] },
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
      ...panel.series.map((s, i): uPlot.Series => {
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
    hooks: { drawClear: [shadeBeforeZero] },
  };
}

/** A value between two gaps has no line, so it gets a dot. */
function lonePoints(plot: uPlot, series: number): number[] {
  const own = Array.from(plot.data[series] ?? [], (value, i) => ({ value, i })).filter((p) => p.value !== undefined);
  const known = (k: number) => typeof own[k]?.value === "number";
  return own.filter((_, k) => known(k) && !known(k - 1) && !known(k + 1)).map((p) => p.i);
}

function shadeBeforeZero(plot: uPlot) {
  const { left, top, height } = plot.bbox;
  plot.ctx.save();
  plot.ctx.fillStyle = `${colors.grey}26`;
  plot.ctx.fillRect(left, top, Math.max(plot.valToPos(0, "x", true) - left, 0), height);
  plot.ctx.restore();
}
