import type { Answer } from "../chat/answer";
import { Explained } from "../chat/explained";
import { FigureValue, Source } from "../chat/figures";
import { Badge, Panel } from "../kit";
import { type Contest, competes, contestsAmong, entries, winnerOf } from "./contest";
import { LaneMark } from "./lane";

function Bars({ contest, answers, settled }: { contest: Contest; answers: (Answer | undefined)[]; settled: boolean }) {
  const figures = entries(contest, answers);
  const longest = Math.max(...figures.map((figure) => figure?.value ?? 0), Number.MIN_VALUE);
  const winner = settled ? winnerOf(contest, answers) : undefined;

  return (
    <div class="contest">
      <h3>
        {contest.title} <small>{contest.better} is better</small>
      </h3>
      <ul>
        {answers.map((answer, place) => {
          const figure = figures[place];
          const absence = !answer || competes(answer) ? "–" : answer.outcome === "cut_off" ? "stopped" : "failed";
          return (
            <li key={place} class={`lane-${place}`}>
              <LaneMark place={place} />
              <span class="entrant">{answer?.author.model}</span>
              {place === winner && <Badge tone="good">fastest</Badge>}
              {figure ? (
                <Explained explanation={figure.explanation}>
                  <FigureValue figure={figure} /> <Source figure={figure} />
                </Explained>
              ) : (
                <span class="absent">{absence}</span>
              )}
              <span class="track">
                <i style={{ width: `${(100 * (figure?.value ?? 0)) / longest}%` }} />
              </span>
            </li>
          );
        })}
      </ul>
    </div>
  );
}

export function Comparison(props: { answers: (Answer | undefined)[]; together: boolean; settled: boolean }) {
  const { answers, together, settled } = props;
  const shown = contestsAmong(answers);
  const mixed = shown.some(({ figureOf }) => {
    const figures = answers.flatMap((answer) => (answer?.outcome === "ok" && figureOf(answer)) || []);
    return new Set(figures.filter(({ value }) => value !== null).map(({ source }) => source)).size > 1;
  });
  return (
    <Panel class="comparison">
      <h2 class="visually-hidden">Comparison</h2>
      <div class="contests">
        {shown.map((contest) => (
          <Bars key={contest.title} contest={contest} answers={answers} settled={settled} />
        ))}
      </div>
      <p class="hint">
        One request each, {together ? "sent together" : "sent one after another"}. No winner is named on an estimate, a
        lead under 3%, a short prompt's prefill, a cached prompt's TTFT, or a wait for a model to load, nor for an
        engine's prefill speed over a measured one.
        {mixed && " The sources differ: a measured speed includes the queue and the network, and an engine's does not."}
      </p>
    </Panel>
  );
}
