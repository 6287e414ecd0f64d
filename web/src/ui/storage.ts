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
