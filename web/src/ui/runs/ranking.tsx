import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Choice } from "../../charts/plot";
import { usePoll } from "../api";
import { Button, ErrorState, Field, Icon, Loading, PageHeader, Panel } from "../kit";
import { Footnotes, RemarkNotices, type Section, Tables } from "../view";
import "./ranking.css";

/** A chart that Go has drawn, and whose text it has escaped. */
interface Plot {
  title: string;
  note: string;
  svg: string;
}

/** The first is left to the server, which knows on which axis the points differ. */
const axes = { Automatic: "", "TTFT p99": "ttft.p99", "TPOT p99": "tpot.p99", "End to end": "e2e.p50" };

export function rankingRoute(names: string[]): string {
  return `#/runs/rank/${names.map(encodeURIComponent).join("/")}`;
}

export function Ranking({ names }: { names: string[] }) {
  const [asked, setAsked] = useState({ slo: "", trend: "" });
  const [axis, setAxis] = useState(0);
  const query = new URLSearchParams({ ...asked, axis: Object.values(axes)[axis] ?? "" });
  for (const name of names) query.append("run", name);
  const { data, error, reload } = usePoll<Section & { plots?: Plot[] }>(`/api/runs/ranking?${query}`, null);
  const apply = (event: SubmitEvent) => {
    event.preventDefault();
    const form = new FormData(event.currentTarget as HTMLFormElement);
    setAsked({ slo: String(form.get("slo")).trim(), trend: String(form.get("trend")).trim() });
  };
  return (
    <>
      <PageHeader title="Ranking" description="Which set-up gives the most for a GPU, within the objectives.">
        <a class="button" href="#/runs">
          <Icon name="list" /> All runs
        </a>
      </PageHeader>
      <Panel class="stacked">
        <form class="ranking-form" onSubmit={apply}>
          <Field label="Objectives">
            <input name="slo" placeholder="Those of the runs, or ttft<1s,tpot<50ms" spellcheck={false} />
          </Field>
          <Field label="Trend by label">
            <input name="trend" placeholder="None, or commit" spellcheck={false} />
          </Field>
          <Button type="submit">Apply</Button>
          <Choice label="Axis" options={Object.keys(axes)} chosen={axis} onChoose={setAxis} />
        </form>
      </Panel>
      {error ? (
        <ErrorState title="These runs cannot be ranked" message={error} onRetry={reload} />
      ) : !data ? (
        <Loading label="Reading the runs…" />
      ) : (
        <>
          <Panel class="stacked run-verdicts ranking-verdict" title={data.headline}>
            <RemarkNotices remarks={data.problems} />
          </Panel>
          {data.plots?.map((plot, i) => (
            <Panel key={i} class="stacked" title={plot.title} description={plot.note}>
              <Picture svg={plot.svg} />
            </Panel>
          ))}
          <Footnotes notes={data.notes} />
          <Tables tables={data.tables} />
        </>
      )}
    </>
  );
}

function Picture({ svg }: { svg: string }) {
  const host = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    host.current?.replaceChildren(...new DOMParser().parseFromString(svg, "text/html").body.children);
  }, [svg]);
  return <div ref={host} class="svg-plot" />;
}
