import { figure as formatNumber } from "../../charts/format";
import { type Answer, type Figure, findFigure } from "./answer";
import { Explained } from "./explained";

export const prefillKey = "prefill_tokens_per_s";
export const decodeKey = "decode_tokens_per_s";

const sourceNames = new Map([
  ["server", "engine"],
  ["client", "measured"],
  ["tokenizer", "counted"],
]);

export function sourceName(source: string): string {
  return sourceNames.get(source) ?? source;
}

/** The number and its unit, in seconds where milliseconds would be long. */
function formatFigure({ value, unit, source }: Figure): { number: string; unit: string } {
  if (value === null) return { number: "–", unit: "" };
  const about = source === "estimate" ? "≈" : "";
  if (unit === "ms" && value >= 1000) return { number: about + formatNumber(value / 1000), unit: "s" };
  return { number: about + formatNumber(value), unit };
}

export function spokenFigure({ figures }: Answer, key: string): string {
  const figure = findFigure(figures, key);
  if (!figure || figure.value === null) return "not known";
  const { number, unit } = formatFigure(figure);
  return `${number} ${unit}`;
}

export function FigureValue({ figure }: { figure: Figure }) {
  const { number, unit } = formatFigure(figure);
  return (
    <span class="figure-value">
      <b>{number}</b> {unit !== "tokens" && <span class="unit">{unit}</span>}
    </span>
  );
}

export function Source({ figure }: { figure: Figure }) {
  const source = figure.value === null ? null : figure.source;
  return <span class={`source ${source === "server" ? "from-engine" : ""}`}>{source && sourceName(source)}</span>;
}

export function FigureTile({ figure, class: kind = "" }: { figure: Figure; class?: string }) {
  return (
    <Explained class={`figure ${kind}`} name={figure.key} explanation={figure.explanation}>
      <span class="figure-label">{figure.label}</span> <FigureValue figure={figure} /> <Source figure={figure} />
    </Explained>
  );
}

const heroes = [
  { key: prefillKey, kind: "prefill", label: "Prefill" },
  { key: decodeKey, kind: "decode", label: "Decode" },
  { key: "ttft_ms", kind: "first-token", label: "TTFT" },
];

export function Speeds({ figures }: { figures: Figure[] }) {
  const awaited = { unit: "", value: null, source: null, explanation: "Not measured yet." };
  return (
    <div class="speeds">
      {heroes.map(({ key, kind, label }) => (
        <FigureTile key={key} class={`hero ${kind}`} figure={findFigure(figures, key) ?? { ...awaited, key, label }} />
      ))}
    </div>
  );
}

export function OtherFigures({ figures }: { figures: Figure[] }) {
  return (
    <div class="other-figures">
      {figures
        .filter(({ key }) => !heroes.some((hero) => hero.key === key))
        .map((figure) => (
          <FigureTile key={figure.key} figure={figure} />
        ))}
    </div>
  );
}
