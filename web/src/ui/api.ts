import { useCallback, useEffect, useRef, useState } from "preact/hooks";

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Resolves to a successful response. It throws a sentence for the user, or an aborted signal's reason. */
export async function request(method: string, path: string, body?: unknown, signal?: AbortSignal): Promise<Response> {
  const init: RequestInit = { method, signal, cache: "no-store" };
  if (method !== "GET") init.headers = { "Content-Type": "application/json" };
  if (body !== undefined) init.body = JSON.stringify(body);
  const response = await fetch(path, init).catch(() => {
    signal?.throwIfAborted();
    throw new Error("tokenmeter does not answer. Is tokenmeter ui still running?");
  });
  if (response.ok) return response;
  if (response.status === 401) throw new Error("Open the link that tokenmeter printed: it holds the token.");
  const reply: { error?: unknown } | null = await response.json().catch(() => null);
  throw new Error(typeof reply?.error === "string" ? reply.error : `tokenmeter answered HTTP ${response.status}.`);
}

async function get<T>(path: string, signal?: AbortSignal): Promise<T> {
  return (await request("GET", path, undefined, signal)).json();
}

export async function post<T = unknown>(path: string, body: unknown = {}, signal?: AbortSignal): Promise<T> {
  return (await request("POST", path, body, signal)).json();
}

export async function remove(path: string): Promise<void> {
  await request("DELETE", path);
}

export interface Polled<T> {
  /** The last good reply from this path, which outlives an error. */
  data: T | undefined;
  error: string | undefined;
  reload(): void;
}

/**
 * Gets a path, and again `intervalMs` after each reply while the tab is visible.
 * A null interval gets it once, and a null path gets nothing.
 */
export function usePoll<T>(path: string | null, intervalMs: number | null): Polled<T> {
  const [result, setResult] = useState<{ path: string; data?: T; error?: string }>();
  const [reloads, setReloads] = useState(0);
  const reload = useCallback(() => setReloads((count) => count + 1), []);
  const latest = useRef(result);
  latest.current = result?.path === path ? result : undefined;

  useEffect(() => {
    if (path === null) return;
    const controller = new AbortController();
    const { signal } = controller;
    let timer: number | undefined;
    const load = async () => {
      const next = await get<T>(path, signal).then(
        (data) => ({ path, data }),
        (error) => ({ path, data: latest.current?.data, error: messageOf(error) }),
      );
      if (signal.aborted) return;
      setResult(next);
      if (intervalMs !== null) timer = window.setTimeout(loadOnceVisible, intervalMs);
    };
    const loadOnceVisible = () => {
      if (document.hidden) document.addEventListener("visibilitychange", loadOnceVisible, { once: true, signal });
      else void load();
    };
    void load();
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [path, intervalMs, reloads]);

  return { data: latest.current?.data, error: latest.current?.error, reload };
}
