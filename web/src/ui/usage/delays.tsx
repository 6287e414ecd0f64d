// Draws what tokenmeter usage --explain says. Its words and figures arrive already written.
import { Command } from "../command";
import { Notice, Panel } from "../kit";
import { Figures, type FigureTable, Footnotes } from "../view";

export interface Explanation {
  summary: string;
  episodes: { title: string; finding: string; evidence: string; callers: FigureTable; replay: string }[];
  legend: string;
}

export function Delays({ explanation: { summary, episodes, legend } }: { explanation: Explanation }) {
  return (
    <>
      <Panel class="stacked" title="Why requests waited" description={summary}>
        <Footnotes notes={[legend]} />
      </Panel>
      {episodes.map(({ title, finding, evidence, callers, replay }) => (
        <Panel key={title} class="stacked" title={title} description={evidence}>
          <Notice tone="caution">{finding}</Notice>
          <Figures table={{ ...callers, title }} />
          <Footnotes notes={["To replay these minutes, set URL to a server that can take the load, and run:"]} />
          <Command text={replay} />
        </Panel>
      ))}
    </>
  );
}
