// An engine's cache outlasts tokenmeter, so the page keeps what tokenmeter needs to know a prompt again.
import { asList, asRecord, asText, readStored, writeStored } from "../storage";

export interface Fingerprint {
  server: string;
  model: string;
  openings: string;
}

const kept = 300;
const base64 = /^([a-z\d+/]{4})*([a-z\d+/]{2}==|[a-z\d+/]{3}=)?$/i;

export function earlierFingerprints(): Fingerprint[] {
  return asList(readStored("fingerprints"))
    .map(asRecord)
    .map(({ server, model, openings }) => ({
      server: asText(server),
      model: asText(model),
      openings: asText(openings),
    }))
    .filter(({ openings }) => base64.test(openings));
}

export function keepFingerprint(fingerprint: Fingerprint) {
  writeStored("fingerprints", [...earlierFingerprints(), fingerprint].slice(-kept));
}
