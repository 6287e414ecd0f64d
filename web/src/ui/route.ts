import { useEffect, useState } from "preact/hooks";

/** The segments of the address after "#/", not decoded: #/runs/a gives ["runs", "a"]. A query is left out. */
export function useRoute(): string[] {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    follow();
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return hash
    .replace(/^#|\?.*/g, "")
    .split("/")
    .filter(Boolean);
}
