import { useState } from "preact/hooks";
import { figure, tickLabel } from "./format";
import { colors } from "./palette";
import { Axes, Cursor, linear, useWidth } from "./plot";

export interface HistogramProps {
  title: string;
  unit: string;
  note: string;
  summary: string;
  /** What is counted, in the plural. */
  of: string;
  low: number;
  high: number;
  counts: number[];
  /** The count beyond `high`, which gets a bar apart. */
  above: number;
  p50: number;
  p99: number;
  max: number;
}

const height = 140;
const top = 20;
const bottom = height - 22;

export function Histogram({ title, unit, note, summary, of, low, high, counts, above, p50, p99, max }: HistogramProps) {
  const [ref, width] = useWidth<HTMLElement>();
  const [at, setAt] = useState<number | null>(null);
  const x = linear(low, high, 14, width - (above ? 32 : 14), 70);
  const y = linear(0, Math.max(above, ...counts), bottom, top + 4, 40);
  const edge = (i: number) => low + ((high - low) * i) / counts.length;
  const digits = Math.max(0, 1 - Math.floor(Math.log10(edge(1) - low || 1)));
  const bound = (value: number) => tickLabel(Number(value.toFixed(digits)));
  const bars = counts.map((count, i) => ({
    count,
    left: x(edge(i)),
    right: x(edge(i + 1)),
    color: colors.blue,
    range: `${bound(edge(i))} to ${bound(edge(i + 1))}`,
  }));
  if (above) {
    const range = `${bound(high)} to ${bound(max)}`;
    bars.push({ count: above, left: width - 22, right: width - 14, color: colors.amber, range });
  }
  const chosen = at === null ? undefined : bars[at];
  const text = chosen ? `${chosen.range} ${unit}: ${figure(chosen.count)} of the ${of}` : summary;

  return (
    <figure ref={ref}>
      <figcaption>
        <b>{title}</b> {unit}
        <small>{note}</small>
      </figcaption>
      <Cursor
        label={`Distribution of ${title}`}
        count={bars.length}
        at={at}
        text={text}
        onMove={setAt}
        locate={(share) => bars.findLastIndex((bar) => bar.left <= share * width)}
      >
        {width > 0 && (
          <svg viewBox={`0 0 ${width} ${height}`} aria-hidden="true">
            <Axes x={x} top={bottom} bottom={bottom} />
            {bars.map(({ count, left, right, color }, i) => {
              // One value among a million must still show.
              const tall = count && Math.max(bottom - y(count), 1.5);
              const box = { x: left + 0.5, y: bottom - tall, width: Math.max(right - left - 1, 0.5), height: tall };
              return <rect key={left} {...box} rx={1} fill={color} opacity={i === at ? 1 : 0.75} />;
            })}
            <Marker name="p50" x={x(p50)} before={x(p50) > 30} />
            {x(p99) - x(p50) > (x(p50) > 30 ? 0 : 28) && <Marker name="p99" x={x(p99)} before={x(p99) - x(p50) > 60} />}
            {above > 0 && (
              <text x={width - 18} y={y(above) - 6} text-anchor="middle">
                more
              </text>
            )}
          </svg>
        )}
      </Cursor>
      <p class="readout">{text}</p>
    </figure>
  );
}

function Marker({ name, x, before }: { name: string; x: number; before: boolean }) {
  return (
    <g>
      <line class="marker" x1={x} x2={x} y1={6} y2={bottom} />
      <text x={before ? x - 4 : x + 4} y={14} text-anchor={before ? "end" : "start"}>
        {name}
      </text>
    </g>
  );
}
