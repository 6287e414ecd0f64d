import { Field } from "../kit";
import { asRecord, asText, readStored, writeStored } from "../storage";
import { createStore } from "../store";

const samplers = [
  { key: "max_tokens", label: "Max tokens", min: 1, max: 1_000_000, whole: true },
  { key: "temperature", label: "Temperature", min: 0, max: 2, whole: false },
  { key: "top_p", label: "Top p", min: 0, max: 1, whole: false },
  { key: "top_k", label: "Top k", min: 1, max: 1_000_000, whole: true },
  { key: "seed", label: "Seed", min: 0, max: 2 ** 31 - 1, whole: true },
] as const;

type Sampler = (typeof samplers)[number];

export type Sampling = Partial<Record<Sampler["key"], number>>;

/** As typed. A blank leaves the choice to the engine. */
export type Settings = Record<"system" | Sampler["key"], string>;

export function restoreSettings(stored: unknown): Settings {
  const keys = ["system", ...samplers.map(({ key }) => key)];
  return Object.fromEntries(keys.map((key) => [key, asText(asRecord(stored)[key])])) as Settings;
}

/** The settings last used, with which a new conversation or race starts. */
export const latestSettings = createStore(restoreSettings(readStored("settings")));
latestSettings.subscribe(() => writeStored("settings", latestSettings.get()));

function problemWith({ key, min, max, whole }: Sampler, settings: Settings): string {
  const value = Number(settings[key]);
  const valid = !settings[key].trim() || (value >= min && value <= max && (!whole || Number.isInteger(value)));
  return valid ? "" : `a ${whole ? "whole " : ""}number from ${min} to ${max.toLocaleString("en")}`;
}

/** Why these settings cannot be sent, or "". */
export function settingsProblem(settings: Settings): string {
  const wrong = samplers.find((sampler) => problemWith(sampler, settings));
  return wrong ? `In the settings, ${wrong.label} must be ${problemWith(wrong, settings)}.` : "";
}

export function samplingOf(settings: Settings): Sampling {
  const given = samplers.filter(({ key }) => settings[key].trim());
  return Object.fromEntries(given.map(({ key }) => [key, Number(settings[key])]));
}

export function SettingsFields({ settings, onChange }: { settings: Settings; onChange(settings: Settings): void }) {
  return (
    <>
      <Field label="System prompt">
        <textarea
          rows={4}
          placeholder="None"
          value={settings.system}
          onInput={(event) => onChange({ ...settings, system: event.currentTarget.value })}
        />
      </Field>
      <div class="samplers">
        {samplers.map((sampler) => {
          const problem = problemWith(sampler, settings);
          return (
            <Field key={sampler.key} label={sampler.label} hint={problem && `Use ${problem}.`}>
              <input
                inputMode={sampler.whole ? "numeric" : "decimal"}
                placeholder={sampler.key === "max_tokens" ? "Up to 4096" : "Default"}
                aria-invalid={problem !== ""}
                value={settings[sampler.key]}
                onInput={(event) => onChange({ ...settings, [sampler.key]: event.currentTarget.value })}
              />
            </Field>
          );
        })}
      </div>
      <p class="hint">A blank sampling setting is left to the engine.</p>
    </>
  );
}
