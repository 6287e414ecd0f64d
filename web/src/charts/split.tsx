import { colorAt } from "./palette";
import { Legend } from "./plot";

export interface SplitProps {
  parts: { name: string; value: number; text: string; color: number }[];
}

/** A whole, divided into its parts. */
export function Split({ parts }: SplitProps) {
  return (
    <figure>
      <div class="split">
        {parts.map(({ name, value, color }) => (
          // Factors that add up to less than 1 would leave the bar unfilled.
          <span key={name} style={{ flexGrow: 1000 * value, background: colorAt(color) }} />
        ))}
      </div>
      <Legend entries={parts.map(({ name, text, color }) => ({ name, value: text, color: colorAt(color) }))} />
    </figure>
  );
}
