import type { Answer } from "../chat/answer";
import { Explained } from "../chat/explained";
import { FigureValue, Source } from "../chat/figures";
import { Badge, Panel } from "../kit";
import { type Contest, competes, contestsAmong, useVerdicts, type Verdict } from "./contest";
import { LaneMark } from "./lane";
import { laneNames, type Round } from "./race";

function Bars({ contest, answers, verdict }: { contest: Contest; answers: (Answer | undefined)[]; verdict?: Verdict }) {
  const figures = answers.map((answer) => (answer && competes(answer) ? contest.figureOf(answer) : undefined));
  const longest = Math.max(...figures.map((figure) => figure?.value ?? 0), Number.MIN_VALUE);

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
              {laneNames[place] === verdict?.winner && <Badge tone="good">fastest</Badge>}
              {figure ? (
                <Explained explanation={figure.explanation}>
                  <FigureValue figure={figure} /> <Source figure={figure} />
                </Explained>
              ) : (
                <span class="absent">{absence}</span>
              )}
              <small>{answer?.author.endpoint}</small>
              <span class="track">
                <i style={{ width: `${(100 * (figure?.value ?? 0)) / longest}%` }} />
              </span>
            </li>
          );
        })}
      </ul>
      {verdict && <p class={`verdict ${verdict.winner ? "won" : ""}`}>{verdict.sentence}</p>}
    </div>
  );
}

export function Comparison(props: { answers: (Answer | undefined)[]; asked: Round["asked"]; settled: boolean }) {
  const { answers, asked, settled } = props;
  const verdictOf = useVerdicts(answers, settled);
  return (
    <Panel class="comparison">
      <h2 class="visually-hidden">Comparison</h2>
      <div class="contests">
        {contestsAmong(answers).map((contest) => (
          <Bars key={contest.title} contest={contest} answers={answers} verdict={verdictOf(contest)} />
        ))}
      </div>
      <details class="hint asked">
        <summary>
          One request each, sent {asked.together ? "together" : "one after another"}: {asked.prompt.slice(0, 200)}
        </summary>
        <p>{asked.prompt}</p>
      </details>
    </Panel>
  );
}
