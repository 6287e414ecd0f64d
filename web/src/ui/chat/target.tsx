import { Button, Field, Notice } from "../kit";
import { type Endpoint, endpointAddress, endpointName, useEndpointActions, useSession } from "../session";
import { asRecord, asText } from "../storage";
import type { Author } from "./answer";

/** What the user chose. A blank is the default. */
export interface Choice {
  endpoint: string;
  model: string;
  protocol: string;
}

export function restoreChoice(stored: unknown): Choice {
  const { endpoint, model, protocol } = asRecord(stored);
  return { endpoint: asText(endpoint), model: asText(model), protocol: asText(protocol) };
}

/** A choice, fitted to the endpoints that exist now. */
export interface Target {
  endpoint: Endpoint;
  model: string;
  protocol: string;
  /** What was chosen and is no longer listed. The rest then describes a stand-in, which nobody has agreed to. */
  lost?: "endpoint" | "model";
}

export function resolveTarget(choice: Choice, endpoints: Endpoint[]): Target | undefined {
  const chosen = endpoints.find(({ id }) => id === choice.endpoint);
  const endpoint = chosen ?? endpoints.find(({ state }) => state !== "down") ?? endpoints[0];
  if (!endpoint) return undefined;
  const { models, protocols } = endpoint;
  const keepsModel = chosen && (models.length === 0 || models.some(({ id }) => id === choice.model));
  const lostEndpoint = choice.endpoint !== "" && !chosen;
  const lostModel = choice.model !== "" && chosen && !keepsModel;
  return {
    lost: lostEndpoint ? "endpoint" : lostModel ? "model" : undefined,
    endpoint,
    model: keepsModel ? choice.model : (models[0]?.id ?? ""),
    protocol: chosen && protocols.includes(choice.protocol) ? choice.protocol : "",
  };
}

export function choiceOf({ endpoint, model, protocol }: Target): Choice {
  return { endpoint: endpoint.id, model, protocol };
}

export function authorOf({ endpoint, model }: Target): Author {
  const label = endpoint.models.find(({ id }) => id === model)?.label;
  return { model: label || model, endpoint: endpointName(endpoint), simulated: endpoint.simulated };
}

interface TargetFieldsProps {
  target: Target;
  onChange(choice: Choice): void;
}

export function TargetFields({ target, onChange }: TargetFieldsProps) {
  const { endpoints } = useSession();
  const { endpoint, model, protocol, lost } = target;
  const choice = choiceOf(target);
  const gone = (
    <option value="" disabled>
      No longer listed
    </option>
  );
  return (
    <div class="target-fields">
      <Field label="Endpoint">
        <select
          value={lost === "endpoint" ? "" : endpoint.id}
          onChange={(event) => onChange({ endpoint: event.currentTarget.value, model: "", protocol: "" })}
        >
          {lost === "endpoint" && gone}
          {endpoints.map((option) => (
            <option key={option.id} value={option.id}>
              {endpointName(option) + (option.state === "up" ? "" : ` (${option.state})`)}
            </option>
          ))}
        </select>
      </Field>
      <Field label="Model">
        {endpoint.models.length > 0 ? (
          <select
            value={lost ? "" : model}
            disabled={lost === "endpoint"}
            onChange={(event) => onChange({ ...choice, model: event.currentTarget.value })}
          >
            {lost && gone}
            {endpoint.models.map(({ id, label }) => (
              <option key={id} value={id}>
                {label || id}
              </option>
            ))}
          </select>
        ) : (
          <input
            placeholder="Type its name"
            disabled={lost !== undefined}
            spellcheck={false}
            value={model}
            onInput={(event) => onChange({ ...choice, model: event.currentTarget.value })}
          />
        )}
      </Field>
      <Field label="Protocol">
        <select
          value={protocol}
          disabled={lost !== undefined}
          onChange={(event) => onChange({ ...choice, protocol: event.currentTarget.value })}
        >
          <option value="">{endpoint.protocol ? `auto: ${endpoint.protocol}` : "auto"}</option>
          {endpoint.protocols.map((name) => (
            <option key={name} value={name}>
              {name}
            </option>
          ))}
        </select>
      </Field>
    </div>
  );
}

/** Says so if an endpoint is not up. */
export function EndpointProblem({ endpoint }: { endpoint: Endpoint }) {
  const { busy, problem, refresh } = useEndpointActions(endpoint);
  if (endpoint.state === "up") return null;
  if (endpoint.state === "connecting") return <Notice>Connecting to {endpointAddress(endpoint)}…</Notice>;
  const action = (
    <Button icon="refresh" busy={busy} onClick={refresh}>
      Try again
    </Button>
  );
  return (
    <Notice tone="bad" action={action}>
      <b>This endpoint is down.</b> {problem}
    </Notice>
  );
}
