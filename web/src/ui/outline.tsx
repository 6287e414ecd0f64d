// Draws the outlines of internal/report, whose figures arrive already written.
import { Badge, Notice, Table, type Tone } from "./kit";
import "./outline.css";

export interface Remark {
  tone: Tone | "";
  sign: string;
  text: string;
}

export interface Card {
  label: string;
  value: string;
  unit: string;
  note: string;
  /** The 95% interval of a finished run's figure, if it is known. */
  interval?: string;
  tone?: Tone | "";
}

export interface OutlineTable {
  title: string;
  note: string;
  columns: string[];
  rows: { tone: Tone | ""; cells: string[] }[];
}

/** Go writes what is missing as a hyphen. */
export function written(value: string | undefined): string {
  return value === undefined || value === "-" ? "–" : value;
}

export function Cards({ cards }: { cards: Card[] }) {
  return (
    <dl class="stat-cards">
      {cards.map(({ label, value, unit, interval, note, tone }) => (
        <div key={label} class={tone}>
          <dt>{label}</dt>
          <dd>
            <b>{written(value)}</b> {value !== "-" && unit}
            {interval && <small class="interval">{interval}</small>}
            {note && <small>{note}</small>}
          </dd>
        </div>
      ))}
    </dl>
  );
}

export function RemarkBadges({ remarks }: { remarks: Remark[] }) {
  return remarks.map(({ tone, text }) => (
    <Badge key={text} tone={tone || undefined}>
      {text}
    </Badge>
  ));
}

export function RemarkNotices({ remarks }: { remarks: Remark[] }) {
  return remarks.map(({ tone, text }) => (
    <Notice key={text} tone={tone || undefined}>
      {text}
    </Notice>
  ));
}

export function Figures({ table }: { table: OutlineTable }) {
  return (
    <Table label={`Table: ${table.title}`}>
      <thead>
        <tr>
          {table.columns.map((column, i) => (
            <th key={i} scope="col" class={i > 0 ? "number" : undefined}>
              {column}
            </th>
          ))}
        </tr>
      </thead>
      <tbody class="outline-rows">
        {table.rows.map(({ tone, cells: [name, ...figures] }, row) => (
          <tr key={row} class={tone}>
            <th scope="row">{name}</th>
            {figures.map((cell, i) => (
              <td key={i} class="number">
                {written(cell)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </Table>
  );
}

export function Footnotes({ notes }: { notes: string[] }) {
  return notes.length > 0 ? <p class="hint">{notes.join(" ")}</p> : null;
}
