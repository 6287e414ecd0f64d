import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { figure } from "./format";
import { colors } from "./palette";
import { Cursor, Legend, useWidth } from "./plot";
import { type Chart, legendEntry, nearest, plotOptions, type Series, showMoment, timeAt } from "./series";

/** Each series says which of the timeline's lists of seconds it goes with. */
type Panel = Chart<Series & { times: number }>;

export interface TimelineProps {
  times: number[][];
  panels: Panel[];
}

const plotHeight = 128;

/** Panels that share a time axis and a cursor. The time before zero is shaded. */
export function Timeline({ times, panels }: TimelineProps) {
  const [ref, width] = useWidth<HTMLElement>();
  const [at, setAt] = useState<number | null>(null);
  const moments = useMemo(() => [...new Set(times.flat())].sort((a, b) => a - b), [times]);
  const from = Math.min(moments[0] ?? 0, 0);
  const to = Math.max(moments.at(-1) ?? 0, from + 0.001);
  const moment = at === null ? undefined : moments[at];

  const entries = (panel: Panel) =>
    panel.series.map((s) => legendEntry(panel, s, moment === undefined ? null : nearest(times[s.times] ?? [], moment)));
  const spoken = panels.flatMap((panel) =>
    entries(panel).map(({ name, value }) => `${panel.title}, ${name}: ${value}`),
  );
  const when = moment === undefined ? "" : `At ${figure(moment)} s`;
  const locate = (across: number) => nearest(moments, timeAt(across, width, from, to));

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
              <Legend entries={entries(panel)} />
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
  panel: Panel;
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
    const base = plotOptions(panel, width);
    const options: uPlot.Options = {
      ...base,
      height: plotHeight,
      scales: { ...base.scales, x: { time: false, range: [from, to] } },
      hooks: { drawClear: [shadeBeforeZero] },
    };
    const made = new uPlot(options, data, host.current);
    plot.current = made;
    return () => made.destroy();
  }, [times, panel, width, from, to]);
  useLayoutEffect(() => showMoment(plot.current, moment), [moment]);
  return <div ref={host} />;
}

function shadeBeforeZero(plot: uPlot) {
  const { left, top, height } = plot.bbox;
  plot.ctx.save();
  plot.ctx.fillStyle = `${colors.grey}26`;
  plot.ctx.fillRect(left, top, Math.max(plot.valToPos(0, "x", true) - left, 0), height);
  plot.ctx.restore();
}
