import type { ComponentChildren, RefObject } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { tickLabel } from "./format";

/** Follows the width of an element, which is 0 until it is laid out. */
export function useWidth<T extends HTMLElement>(): [RefObject<T | null>, number] {
  const ref = useRef<T>(null);
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const element = ref.current;
    if (!element) return;
    // A hidden element keeps its last width.
    const measure = () => setWidth((last) => element.clientWidth || last);
    const observer = new ResizeObserver(measure);
    measure();
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  return [ref, width];
}

export interface Scale {
  (value: number): number;
  ticks: number[];
  from: number;
  to: number;
}

/** Maps low..high onto the pixels from..to, with round ticks about `spacing` pixels apart. */
export function linear(low: number, high: number, from: number, to: number, spacing: number): Scale {
  const span = high - low || 1;
  const rough = span / Math.max(2, Math.abs(to - from) / spacing);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((m) => m * power >= rough * 0.85) ?? 10);
  const first = Math.ceil(low / step);
  const ticks = Array.from({ length: Math.floor((low + span) / step) - first + 1 }, (_, i) => (first + i) * step);
  return Object.assign((value: number) => from + ((value - low) / span) * (to - from), { ticks, from, to });
}

/** Tick labels for x, and grid lines for y or, without one, for x between `top` and `bottom`. */
export function Axes({ x, y, top = 0, bottom }: { x: Scale; y?: Scale; top?: number; bottom: number }) {
  return (
    <g class="axes">
      {y?.ticks.map((tick) => (
        <g key={tick}>
          <line x1={x.from} x2={x.to} y1={y(tick)} y2={y(tick)} />
          <text x={x.from - 8} y={y(tick) + 4} text-anchor="end">
            {tickLabel(tick)}
          </text>
        </g>
      ))}
      <line x1={x.from} x2={x.to} y1={bottom} y2={bottom} />
      {x.ticks.map((tick) => (
        <g key={tick}>
          <line x1={x(tick)} x2={x(tick)} y1={y ? bottom : top} y2={bottom + 4} />
          <text x={x(tick)} y={bottom + 17} text-anchor="middle">
            {tickLabel(tick)}
          </text>
        </g>
      ))}
    </g>
  );
}

export interface LegendEntry {
  name: string;
  color: string;
  value?: string;
  shape?: "block" | "line" | "dashed" | "ring";
}

export function Legend({ entries }: { entries: LegendEntry[] }) {
  return (
    <ul class="legend">
      {entries.map(({ name, color, value, shape = "block" }) => (
        <li key={name}>
          <i class={shape} style={{ color }} />
          {name} {value && <b>{value}</b>}
        </li>
      ))}
    </ul>
  );
}

export function Choice(props: { label: string; options: string[]; chosen: number; onChoose(index: number): void }) {
  return (
    <fieldset class="choice" aria-label={props.label}>
      {props.options.map((option, i) => (
        <button type="button" key={option} aria-pressed={i === props.chosen} onClick={() => props.onChoose(i)}>
          {option}
        </button>
      ))}
    </fieldset>
  );
}

interface CursorProps {
  label: string;
  count: number;
  at: number | null;
  /** What a screen reader says of the item under the cursor. */
  text: string;
  onMove(at: number | null): void;
  /** Finds the item at a place, given as shares of the width and the height. */
  locate?(x: number, y: number): number;
  children: ComponentChildren;
}

/** Lets a pointer or the arrow keys move over the items of a chart. */
export function Cursor({ label, count, at, text, onMove, locate, children }: CursorProps) {
  const move = (to: number) => onMove(Math.min(Math.max(to, 0), count - 1));
  const onKeyDown = (event: KeyboardEvent) => {
    const [back, forward] = [(at ?? 1) - 1, (at ?? -1) + 1];
    const targets = { ArrowLeft: back, ArrowUp: back, ArrowRight: forward, ArrowDown: forward, Home: 0, End: count };
    if (event.key in targets) {
      event.preventDefault();
      move(targets[event.key as keyof typeof targets]);
    }
  };
  const onPointer = (event: PointerEvent) => {
    const box = (event.currentTarget as HTMLElement).getBoundingClientRect();
    if (locate) move(locate((event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height));
  };
  return (
    <div
      class="cursor"
      role="slider"
      tabIndex={0}
      aria-label={label}
      aria-valuemin={1}
      aria-valuemax={count}
      aria-valuenow={(at ?? 0) + 1}
      aria-valuetext={text}
      onKeyDown={onKeyDown}
      onPointerDown={onPointer}
      onPointerMove={onPointer}
      onPointerLeave={(event) => event.pointerType === "mouse" && onMove(null)}
      onBlur={() => onMove(null)}
    >
      {children}
    </div>
  );
}
