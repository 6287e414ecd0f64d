import { useLayoutEffect, useState } from "preact/hooks";

/** State that outlives a view, so that an answer goes on streaming while another view is shown. */
export interface Store<T> {
  get(): T;
  set(value: T): void;
  subscribe(listener: () => void): () => void;
}

export function createStore<T>(initial: T): Store<T> {
  let current = initial;
  const listeners = new Set<() => void>();
  return {
    get: () => current,
    set(value) {
      current = value;
      for (const listener of listeners) listener();
    },
    subscribe(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
  };
}

export function useStore<T>(store: Store<T>): T {
  const [, setValue] = useState(store.get);
  useLayoutEffect(() => store.subscribe(() => setValue(store.get)), [store]);
  return store.get();
}
