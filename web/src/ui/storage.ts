// A browser may deny storage, fill it, or hold anything under our keys.
export const storagePrefix = "tokenmeter.";

/** Undefined for what is missing or damaged. */
export function readStored(key: string): unknown {
  try {
    return JSON.parse(localStorage.getItem(storagePrefix + key) ?? "");
  } catch {
    return undefined;
  }
}

/** Reports whether the value was kept. Undefined removes the key. */
export function writeStored(key: string, value: unknown): boolean {
  try {
    if (value === undefined) localStorage.removeItem(storagePrefix + key);
    else localStorage.setItem(storagePrefix + key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

export function storedKeys(start: string): string[] {
  try {
    return Object.keys(localStorage)
      .filter((key) => key.startsWith(storagePrefix + start))
      .map((key) => key.slice(storagePrefix.length));
  } catch {
    return [];
  }
}
