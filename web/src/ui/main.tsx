import { render } from "preact";
import { useEffect, useErrorBoundary, useRef, useState } from "preact/hooks";
import "./shell.css";
import { messageOf } from "./api";
import { EndpointsDialog } from "./endpoints";
import { Engines } from "./engines/engines";
import { Button, ErrorState, Icon, Loading, Notice } from "./kit";
import { Playground } from "./playground/playground";
import { useRoute } from "./route";
import { Runs } from "./runs/runs";
import { SessionContext, useSessionPoll } from "./session";
import { SideBySide } from "./side-by-side/side-by-side";
import { ThemeToggle } from "./theme";
import { Usage } from "./usage/usage";

const views = [
  { path: "playground", title: "Playground", icon: "chat", Component: Playground },
  { path: "side-by-side", title: "Side by side", icon: "columns", Component: SideBySide },
  { path: "engines", title: "Engines", icon: "pulse", Component: Engines },
  { path: "runs", title: "Runs", icon: "play", Component: Runs },
  { path: "usage", title: "Usage", icon: "bars", Component: Usage },
] as const;

type View = (typeof views)[number];

function Guarded({ view }: { view: View }) {
  const [error, retry] = useErrorBoundary((thrown) => console.error(thrown));
  if (error) return <ErrorState title="This view could not be drawn" message={messageOf(error)} onRetry={retry} />;
  return <view.Component />;
}

function App() {
  const [path] = useRoute();
  const view = views.find((candidate) => candidate.path === path) ?? views[0];
  const { data: session, error, reload } = useSessionPoll();
  const [managing, setManaging] = useState(false);
  const main = useRef<HTMLElement>(null);
  useEffect(() => {
    document.title = `${view.title} · tokenmeter`;
  }, [view]);

  return (
    <>
      <header class="top-bar">
        <button type="button" class="skip" onClick={() => main.current?.focus()}>
          Skip to the content
        </button>
        <span class="brand" title={session?.version}>
          <img src="/static/favicon.svg" alt="" width={24} height={24} />
          tokenmeter
        </span>
        <nav aria-label="Views">
          {views.map(({ path, title, icon }) => (
            <a key={path} href={`#/${path}`} aria-current={path === view.path ? "page" : undefined}>
              <Icon name={icon} />
              {title}
            </a>
          ))}
        </nav>
        <div class="top-bar-tools">
          {session && (
            <Button variant="quiet" icon="server" onClick={() => setManaging(true)}>
              Endpoints <span class="count">{session.endpoints.length}</span>
            </Button>
          )}
          <ThemeToggle />
        </div>
      </header>
      <main ref={main} tabIndex={-1} class={`view-${view.path}`}>
        {session ? (
          <SessionContext.Provider value={{ ...session, reload }}>
            {error && <Notice tone="bad">{error}</Notice>}
            <Guarded key={view.path} view={view} />
            {managing && <EndpointsDialog onClose={() => setManaging(false)} />}
          </SessionContext.Provider>
        ) : (
          <>
            <h1 class="visually-hidden">{view.title}</h1>
            {error ? <ErrorState title="Not connected" message={error} onRetry={reload} /> : <Loading />}
          </>
        )}
      </main>
    </>
  );
}

render(<App />, document.body);
