import { useEffect, useState } from "preact/hooks";
import "./endpoints.css";
import { messageOf, post } from "./api";
import { Badge, Button, Dialog, EmptyState, Field, IconButton, Notice } from "./kit";
import { offerEndpoint } from "./playground/drafts";
import { type Endpoint, endpointAddress, useEndpointActions, useSession } from "./session";

/** The key goes to the server once, and is not kept in the browser. */
export function AddEndpoint({ onAdded }: { onAdded?(endpoint: Endpoint): void }) {
  const { reload } = useSession();
  const [url, setUrl] = useState("");
  const [key, setKey] = useState("");
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState("");

  const submit = async (event: Event) => {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    setError("");
    try {
      const endpoint = await post<Endpoint>("/api/endpoints", { url: url.trim(), api_key: key.trim() || undefined });
      setUrl("");
      setKey("");
      reload();
      onAdded?.(endpoint);
    } catch (thrown) {
      setError(messageOf(thrown));
    }
    setBusy(false);
  };

  return (
    <form class="add-endpoint" onSubmit={submit}>
      <Field label="Endpoint URL">
        <input
          required
          inputMode="url"
          autocapitalize="off"
          spellcheck={false}
          placeholder="http://localhost:11434"
          value={url}
          onInput={(event) => setUrl(event.currentTarget.value)}
        />
      </Field>
      <Field label="API key">
        <input
          type="password"
          autocomplete="off"
          placeholder="If it needs one"
          value={key}
          onInput={(event) => setKey(event.currentTarget.value)}
        />
      </Field>
      <Button type="submit" variant="primary" icon="plus" busy={busy}>
        Add endpoint
      </Button>
      {error && <Notice tone="bad">{error}</Notice>}
    </form>
  );
}

export function NoEndpoints() {
  return (
    <EmptyState icon="server" title="No endpoint yet">
      <p>Add the address of a server, such as llama.cpp, Ollama or vLLM.</p>
      <AddEndpoint />
    </EmptyState>
  );
}

const stateTones = { connecting: undefined, up: "good", down: "bad" } as const;

function EndpointRow({ endpoint }: { endpoint: Endpoint }) {
  const { busy, problem, refresh, forget } = useEndpointActions(endpoint);
  const address = endpointAddress(endpoint);
  const models = `${endpoint.models.length} ${endpoint.models.length === 1 ? "model" : "models"}`;
  const facts = [endpoint.engine, endpoint.state === "up" && models, endpoint.has_key && "has a key"];
  return (
    <li>
      <div>
        <b>{address}</b> <Badge tone={stateTones[endpoint.state]}>{endpoint.state}</Badge>
        {endpoint.simulated && <Badge tone="caution">Simulated</Badge>}
        <small>{facts.filter(Boolean).join(" · ")}</small>
        {problem && <small class="problem">{problem}</small>}
      </div>
      <IconButton icon="refresh" label={`Detect ${address} again`} busy={busy} onClick={refresh} />
      {endpoint.added && <IconButton icon="trash" label={`Remove ${address}`} onClick={forget} />}
    </li>
  );
}

export function EndpointsDialog({ onClose }: { onClose(): void }) {
  const { endpoints, reload } = useSession();
  useEffect(reload, []);
  return (
    <Dialog title="Endpoints" onClose={onClose}>
      <ul class="endpoint-list">
        {endpoints.map((endpoint) => (
          <EndpointRow key={endpoint.id} endpoint={endpoint} />
        ))}
      </ul>
      <AddEndpoint onAdded={offerEndpoint} />
      <p class="hint">
        tokenmeter detects the engine, its protocols and its models. A key is never kept in the browser.
      </p>
    </Dialog>
  );
}
