import { IconButton } from "./controls";

/** Steps through the versions of something, if it has several. `place` counts from 0. */
export function Pager(props: {
  noun: string;
  place: number;
  count: number;
  disabled: boolean;
  onGo(place: number): void;
}) {
  const { noun, place, count, disabled, onGo } = props;
  if (count < 2) return null;
  return (
    <span class="pager">
      <IconButton
        icon="left"
        label={`Earlier ${noun}`}
        disabled={disabled || place === 0}
        onClick={() => onGo(place - 1)}
      />
      {place + 1} of {count}
      <IconButton
        icon="right"
        label={`Later ${noun}`}
        disabled={disabled || place === count - 1}
        onClick={() => onGo(place + 1)}
      />
    </span>
  );
}
