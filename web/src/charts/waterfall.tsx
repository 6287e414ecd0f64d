import { useState } from "preact/hooks";
import { figure } from "./format";
import { colors } from "./palette";
import { Axes, Choice, Cursor, Legend, linear, useWidth } from "./plot";

export interface WaterfallRow {
  /** Its name. */
  n: string;
  /** When it was due, in seconds. */
  at: number;
  /** Milliseconds of wait, then to the first token, then to the end. */
  w?: number;
  t?: number;
  r: number;
  /** Its outcome, unless that is ok. */
  o?: string;
  in?: string;
  out?: string;
}

const kinds = {
  wait: { name: "wait", color: colors.violet },
  ttft: { name: "to the first token", color: colors.amber },
  decode: { name: "decode", color: colors.blue },
  whole: { name: "whole answer", color: colors.teal },
  cutOff: { name: "until it was cut off", color: colors.grey },
  failed: { name: "until it failed", color: colors.red },
};

const failed = (row: WaterfallRow) => row.o !== undefined && row.o !== "cut_off";

function segments(row: WaterfallRow) {
  let rest = row.t === undefined ? kinds.whole : kinds.decode;
  if (row.o) rest = failed(row) ? kinds.failed : kinds.cutOff;
  const [wait, ttft] = [row.w ?? 0, row.t ?? 0];
  return [
    { kind: kinds.wait, from: 0, ms: wait },
    { kind: kinds.ttft, from: wait, ms: ttft },
    { kind: rest, from: wait + ttft, ms: row.r },
  ].filter((segment) => segment.ms > 0 || segment.kind === rest);
}

const length = (row: WaterfallRow) => (row.w ?? 0) + (row.t ?? 0) + row.r;

function describe(row: WaterfallRow): string {
  const times = segments(row).map(({ kind, ms }) => `${kind.name} ${figure(ms)} ms`);
  const parts = [`Request ${row.n} at ${figure(row.at)} s`, row.o, ...times];
  return [...parts, row.in && `${row.in} tokens in`, row.out && `${row.out} out`].filter(Boolean).join(" · ");
}

/** A bar for each request, on the run's clock or each from its own beginning. A failure also has a dot in the margin. */
export function Waterfall({ rows }: { rows: WaterfallRow[] }) {
  const [ref, width] = useWidth<HTMLElement>();
  const [at, setAt] = useState<number | null>(null);
  const first = Math.min(0, ...rows.map((row) => row.at));
  const last = Math.max(...rows.map((row) => row.at + length(row) / 1000));
  const longest = Math.max(...rows.map(length));
  // On the clock of a long run, every bar would be a speck.
  const [aligned, setAligned] = useState(longest / 1000 < (last - first) / 40);

  const pitch = Math.min(Math.max(Math.floor(480 / rows.length), 2), 14);
  const bottom = pitch * rows.length + 4;
  const height = bottom + 38;
  const x = aligned ? linear(0, longest, 16, width - 20, 90) : linear(first, last, 16, width - 20, 90);
  const place = (row: WaterfallRow, ms: number) => x(aligned ? ms : row.at + ms / 1000);
  const used = new Set(rows.flatMap(segments).map((segment) => segment.kind));
  const chosen = at === null ? undefined : rows[at];
  const text = chosen ? describe(chosen) : "";

  return (
    <figure ref={ref}>
      <div class="toolbar">
        <Legend entries={Object.values(kinds).filter((kind) => used.has(kind))} />
        <Choice
          label="Time axis"
          options={["On the clock", "Aligned"]}
          chosen={Number(aligned)}
          onChoose={(i) => setAligned(i === 1)}
        />
      </div>
      <Cursor
        label="Requests"
        count={rows.length}
        at={at}
        text={text}
        onMove={setAt}
        locate={(_, down) => Math.floor((down * height) / pitch)}
      >
        {width > 0 && (
          <svg viewBox={`0 0 ${width} ${height}`} aria-hidden="true">
            <Axes x={x} bottom={bottom} />
            <text x={x.to} y={height - 3} text-anchor="end">
              {aligned ? "ms from when each was due" : "seconds"}
            </text>
            {at !== null && <rect class="band" x={0} y={at * pitch - 1} width={width} height={pitch + 2} />}
            {rows.map(
              (row, i) => failed(row) && <circle key={row.n} cx={5} cy={(i + 0.4) * pitch} r={2.5} fill={colors.red} />,
            )}
            {rows.flatMap((row, i) =>
              segments(row).map(({ kind, from, ms }) => (
                <rect
                  key={`${row.n} ${kind.name}`}
                  x={place(row, from)}
                  y={i * pitch}
                  width={Math.max(place(row, from + ms) - place(row, from), kind === kinds.failed ? 5 : 0.3)}
                  height={pitch - Math.floor(pitch / 3)}
                  fill={kind.color}
                />
              )),
            )}
          </svg>
        )}
      </Cursor>
      <p class="readout">{text}</p>
    </figure>
  );
}
