import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import "./playground.css";
import { buildAsk } from "../chat/ask";
import { Composer, PromptCount } from "../chat/composer";
import { useFollow } from "../chat/follow";
import { announce, Byline } from "../chat/reply";
import { latestSettings, SettingsFields, settingsProblem } from "../chat/settings";
import {
  authorOf,
  choiceOf,
  chooseEndpoint,
  EndpointProblem,
  latestChoice,
  resolveTarget,
  type Target,
  TargetFields,
} from "../chat/target";
import { NoEndpoints } from "../endpoints";
import { Button, Dialog, IconButton, Notice } from "../kit";
import { useRoute } from "../route";
import { useSession } from "../session";
import { createStore, useStore } from "../store";
import { historyOf, measureFreshPrefill, regenerate, running, send, stop } from "./asking";
import { conversations, findConversation, maxConversations, newId } from "./conversations";
import { History } from "./history";
import { TurnView } from "./turn";
import { Welcome } from "./welcome";

const drafts = createStore("");
/** The conversation that is open, or "". The address follows it, so that each tab reloads to its own. */
const opened = createStore("");

function open(id: string) {
  const last = findConversation(id)?.turns.at(-1);
  if (last) {
    latestChoice.set(last.choice);
    latestSettings.set(last.settings);
  }
  opened.set(id);
}

function useOpenConversation(): string {
  const [, linked] = useRoute();
  const id = useStore(opened);
  useLayoutEffect(() => {
    if (linked && linked !== opened.get() && findConversation(linked)) open(linked);
  }, [linked]);
  useLayoutEffect(() => {
    const hash = `#/playground${opened.get() && `/${opened.get()}`}`;
    history.replaceState(null, "", hash);
  }, [id, linked]);
  return id;
}

function useWiderThan(rems: number): boolean {
  const query = useMemo(() => matchMedia(`(min-width: ${rems}rem)`), [rems]);
  const [wider, setWider] = useState(query.matches);
  useEffect(() => {
    query.onchange = () => setWider(query.matches);
    return () => {
      query.onchange = null;
    };
  }, [query]);
  return wider;
}

/** A column where there is room for it, and otherwise a dialog. */
function Side(props: { title: string; docked: boolean; shown: boolean; onClose(): void; children: ComponentChildren }) {
  const { title, children } = props;
  if (!props.docked) return props.shown ? <Dialog {...props}>{children}</Dialog> : null;
  return (
    <section class="side" aria-label={title}>
      <h2>{title}</h2>
      {children}
    </section>
  );
}

export function Playground() {
  const target = resolveTarget(useStore(latestChoice), useSession().endpoints);
  return (
    <>
      <h1 class="visually-hidden">Playground</h1>
      {target ? <Workspace target={target} /> : <NoEndpoints />}
    </>
  );
}

function Workspace({ target }: { target: Target }) {
  const id = useOpenConversation();
  const conversation = useStore(conversations).find((candidate) => candidate.id === id);
  const settings = useStore(latestSettings);
  const draft = useStore(drafts);
  const locked = useStore(running) !== null;
  const [dialog, setDialog] = useState<"history" | "settings">();
  const historyDocked = useWiderThan(74);
  const settingsDocked = useWiderThan(56);
  const input = useRef<HTMLTextAreaElement>(null);
  const { scroller, behind, catchUp } = useFollow<HTMLDivElement>();
  useLayoutEffect(catchUp, [id]);

  const turns = conversation?.turns ?? [];
  // A conversation goes to another server only if the user says so.
  const chosen = useStore(latestChoice).endpoint;
  const orphaned = turns.length > 0 && chosen !== target.endpoint.id;
  const problem = orphaned ? "Choose an endpoint to go on." : settingsProblem(settings);
  const closeDialog = () => setDialog(undefined);
  const focusInput = () => input.current?.focus();
  const onOpen = (next: string) => {
    open(next);
    closeDialog();
    // A dialog holds the focus until it is gone.
    requestAnimationFrame(focusInput);
  };
  const onSend = () => {
    const destination = conversation?.id ?? newId();
    latestChoice.set(choiceOf(target));
    void send(destination, draft.trim(), target, settings);
    opened.set(destination);
    drafts.set("");
    catchUp();
  };

  return (
    <>
      <Side title="Conversations" docked={historyDocked} shown={dialog === "history"} onClose={closeDialog}>
        <History current={id} onOpen={onOpen} />
      </Side>
      <div class="chat">
        {!historyDocked && (
          <div class="chat-bar">
            <IconButton icon="list" label="Conversations" onClick={() => setDialog("history")} />
            <Byline author={authorOf(target)} />
            {!settingsDocked && (
              <IconButton icon="sliders" label="Model and settings" onClick={() => setDialog("settings")} />
            )}
          </div>
        )}
        <div class="transcript" ref={scroller}>
          <div>
            {turns.length === 0 && (
              <Welcome
                target={target}
                onExample={(example) => {
                  drafts.set(example);
                  focusInput();
                }}
                onAdded={chooseEndpoint}
              />
            )}
            {turns.map((turn) => {
              const again = () => {
                void regenerate(id, turn, target, settings);
                focusInput();
              };
              return (
                <TurnView
                  key={turn.id}
                  turn={turn}
                  locked={locked}
                  onMeasureFresh={() => measureFreshPrefill(id, turn)}
                  onRegenerate={turn === turns.at(-1) && !problem ? again : undefined}
                />
              );
            })}
          </div>
        </div>
        <div class="chat-foot">
          {behind && turns.length > 0 && (
            <div class="catch-up">
              <Button icon="down" onClick={catchUp}>
                Latest
              </Button>
            </div>
          )}
          {conversation?.unsaved && (
            <Notice tone="caution">
              <b>This conversation is not saved.</b> The browser's storage is full or switched off; it holds a few
              megabytes, and {maxConversations} conversations at most. Delete some to make room.
            </Notice>
          )}
          {orphaned && (
            <Notice
              tone="caution"
              action={<Button onClick={() => chooseEndpoint(target.endpoint)}>Go on with this one</Button>}
            >
              <b>This conversation's endpoint is no longer listed.</b> Add it again, or send the conversation to{" "}
              {authorOf(target).endpoint}.
            </Notice>
          )}
          <EndpointProblem endpoint={target.endpoint} />
          <Composer
            input={input}
            label="Message"
            placeholder={`Message ${authorOf(target).model || "the model"}`}
            action="Send"
            draft={draft}
            problem={problem}
            running={locked}
            onDraft={drafts.set}
            onSend={onSend}
            onStop={stop}
          >
            {!locked && draft.trim() && (
              <PromptCount
                ask={buildAsk(choiceOf(target), settings, draft.trim(), historyOf(turns))}
                contextLength={target.endpoint.models.find((model) => model.id === target.model)?.context_length ?? 0}
              />
            )}
          </Composer>
          <p class="visually-hidden" role="status">
            {announce(turns.at(-1)?.answer)}
          </p>
        </div>
      </div>
      <Side title="Model and settings" docked={settingsDocked} shown={dialog === "settings"} onClose={closeDialog}>
        <TargetFields target={target} onChange={latestChoice.set} />
        <SettingsFields settings={settings} onChange={latestSettings.set} />
      </Side>
    </>
  );
}
