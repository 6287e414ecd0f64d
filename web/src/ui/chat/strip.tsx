import { useLayoutEffect } from "preact/hooks";
import { tickLabel } from "../../charts/format";
import { colors } from "../../charts/palette";
import { linear, useWidth } from "../../charts/plot";
import type { Answer } from "./answer";
import { spokenFigure } from "./figures";

const height = 26;
// A gap is marked if a reader would notice it, and it stands out from its neighbours.
const noticeableGapMs = 200;
const stallRatio = 5;
const medianSample = 200;

export function spanOf(answer: Answer): number {
  return Math.max(answer.spanMs, answer.arrivalsMs.at(-1) ?? 0, 1);
}

/** The gaps to mark, as pairs of times. The silence at the end of an answer that did not finish is one. */
function findStalls(answer: Answer): [number, number][] {
  const times = answer.outcome === "ok" ? answer.arrivalsMs : [...answer.arrivalsMs, spanOf(answer)];
  const gapBefore = (i: number) => (times[i] ?? 0) - (times[i - 1] ?? 0);
  const step = Math.ceil(times.length / medianSample);
  const sample = [];
  for (let i = 1; i < times.length; i += step) sample.push(gapBefore(i));
  const usualGap = sample.sort((a, b) => a - b)[Math.floor((sample.length - 1) / 2)] ?? 0;
  const threshold = Math.max(noticeableGapMs, stallRatio * usualGap);
  const stalls: [number, number][] = [];
  for (let i = 1; i < times.length; i++) {
    if (gapBefore(i) > threshold) stalls.push([times[i - 1] ?? 0, times[i] ?? 0]);
  }
  return stalls;
}

function draw(canvas: HTMLCanvasElement, width: number, answer: Answer, axisMs: number, stalls: [number, number][]) {
  const tick = Math.max(1, Math.round(1.4 * devicePixelRatio));
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  if (!context) return;
  const x = (time: number) => Math.round((time / axisMs) * (canvas.width - tick));
  const band = (from: number, to: number, color: string) => {
    context.fillStyle = color;
    context.fillRect(x(from), 0, x(to) - x(from), canvas.height);
  };
  const first = answer.arrivalsMs[0] ?? spanOf(answer);
  band(0, first, `${colors.amber}80`);
  band(first, answer.arrivalsMs.at(-1) ?? first, `${colors.blue}24`);
  for (const [from, to] of stalls) band(from, to, `${colors.red}b0`);
  context.fillStyle = colors.blue;
  let drawn = -1;
  for (const time of answer.arrivalsMs) {
    const left = x(time);
    if (left !== drawn) context.fillRect(left, 0, tick, canvas.height);
    drawn = left;
  }
}

/** A tick for each output event. Strips that are given the same `axisMs` can be compared by eye. */
export function ArrivalStrip({ answer, axisMs = spanOf(answer) }: { answer: Answer; axisMs?: number }) {
  const [canvas, width] = useWidth<HTMLCanvasElement>();
  const stalls = findStalls(answer);
  useLayoutEffect(() => {
    if (canvas.current && width > 0) draw(canvas.current, width, answer, axisMs, stalls);
  }, [answer, axisMs, width]);

  const stallCount = `${stalls.length} ${stalls.length === 1 ? "stall" : "stalls"}`;
  const description =
    answer.arrivalsMs.length === 0
      ? "No output has arrived."
      : `${answer.arrivalsMs.length} output events arrived, the first after ${spokenFigure(answer, "ttft_ms")}, ` +
        `with ${stallCount}. The longest gap is ${spokenFigure(answer, "stall_ms")}.`;
  const [divisor, unit] = axisMs < 1000 ? [1, "ms"] : [1000, "s"];
  const scale = linear(0, axisMs / divisor, 0, width, 90);
  return (
    <div class="strip">
      <div class="strip-key" aria-hidden="true">
        <span class="prefill">waiting</span>
        <span class="decode">tokens arriving</span>
        {stalls.length > 0 && <span class="stall">{stallCount}</span>}
      </div>
      <canvas ref={canvas} role="img" aria-label={description} />
      <div class="strip-axis" aria-hidden="true">
        {scale.ticks
          .filter((tick) => scale(tick) < width - 44)
          .map((tick) => (
            <span key={tick} style={{ left: `${(100 * scale(tick)) / width}%` }}>
              {tickLabel(tick)} {unit}
            </span>
          ))}
      </div>
    </div>
  );
}
