// A browser may deny storage, fill it, or hold anything under our keys.
export const storagePrefix = "tokenmeter.";

type Area = "localStorage" | "sessionStorage";

/** Undefined for what is missing or damaged. */
export function readStored(key: string, area: Area = "localStorage"): unknown {
  try {
    return JSON.parse(window[area].getItem(storagePrefix + key) ?? "");
  } catch {
    return undefined;
  }
}

/** Reports whether the value was kept. Undefined removes the key. */
export function writeStored(key: string, value: unknown, area: Area = "localStorage"): boolean {
  try {
    if (value === undefined) window[area].removeItem(storagePrefix + key);
    else window[area].setItem(storagePrefix + key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

// Each tab reloads to what was typed in it, and a new tab opens on what was typed last.

export function readForTab(key: string): unknown {
  return readStored(key, "sessionStorage") ?? readStored(key);
}

export function writeForTab(key: string, value: unknown): boolean {
  writeStored(key, value, "sessionStorage");
  return writeStored(key, value);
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

// These read a stored value of any shape as the type that is wanted.

export function asRecord(value: unknown): Record<string, unknown> {
  return typeof value === "object" && value !== null ? (value as Record<string, unknown>) : {};
}

export function asList(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

export function asText(value: unknown): string {
  return typeof value === "string" ? value : "";
}

export function asNumber(value: unknown): number | null {
  return typeof value === "number" && Number.isFinite(value) ? value : null;
}
