import { createContext } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import { messageOf, type Polled, post, remove, usePoll } from "./api";

export interface Model {
  id: string;
  label: string;
  /** 0 if unknown. */
  context_length: number;
}

export interface Endpoint {
  /** Stable across restarts. */
  id: string;
  url: string;
  engine: string;
  /** The same for endpoints that share hardware. */
  machine: string;
  simulated: boolean;
  state: "connecting" | "up" | "down";
  problem: string;
  models: Model[];
  /** The best of `protocols`. */
  protocol: string;
  protocols: string[];
  /** It was added on the page, which may therefore remove it. */
  added: boolean;
  has_key: boolean;
}

export interface Session {
  version: string;
  has_ledger: boolean;
  endpoints: Endpoint[];
}

export const SessionContext = createContext<Session & { reload(): void }>({
  version: "",
  has_ledger: false,
  endpoints: [],
  reload() {},
});

/** Views are only shown once the session has loaded. */
export function useSession() {
  return useContext(SessionContext);
}

const connectingPollMs = 400;
// Another tab may add an endpoint, and tokenmeter may be restarted with others.
const settledPollMs = 5000;

export function useSessionPoll(): Polled<Session> {
  const [connecting, setConnecting] = useState(false);
  const polled = usePoll<Session>("/api/session", connecting ? connectingPollMs : settledPollMs);
  useEffect(() => setConnecting(polled.data?.endpoints.some((e) => e.state === "connecting") ?? false), [polled.data]);
  return polled;
}

/** What can be done to a listed endpoint, and how the latest attempt is going. */
export function useEndpointActions(endpoint: Endpoint) {
  const { reload } = useSession();
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState("");
  const path = `/api/endpoints/${encodeURIComponent(endpoint.id)}`;
  const act = async (call: Promise<unknown>) => {
    setBusy(true);
    setError(await call.then(() => "", messageOf));
    setBusy(false);
    reload();
  };
  return {
    busy,
    problem: error || endpoint.problem,
    refresh: () => act(post(`${path}/refresh`)),
    forget: () => act(remove(path)),
  };
}

export function endpointAddress(endpoint: Endpoint): string {
  return endpoint.url.replace(/^https?:\/\//, "");
}

export function endpointName(endpoint: Endpoint): string {
  const engine = endpoint.simulated ? "Simulated engine" : endpoint.engine;
  return engine ? `${engine} · ${endpointAddress(endpoint)}` : endpointAddress(endpoint);
}
