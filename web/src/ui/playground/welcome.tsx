import type { Target } from "../chat/target";
import { AddEndpoint } from "../endpoints";
import { Button, EmptyState, Notice } from "../kit";
import { type Endpoint, useSession } from "../session";

const examples = [
  "Explain how a KV cache speeds up an LLM.",
  "Write a rate limiter in Python, with tests.",
  "Compare TCP, UDP and QUIC in a table.",
];

interface WelcomeProps {
  target: Target;
  onExample(prompt: string): void;
  onAdded(endpoint: Endpoint): void;
}

export function Welcome({ target, onExample, onAdded }: WelcomeProps) {
  const { endpoints } = useSession();
  return (
    <div class="welcome">
      <EmptyState icon="gauge" title="How fast is this model, really?">
        <p>
          Ask anything. Each answer comes with its <b>prefill</b> speed, for reading your prompt, and its <b>decode</b>{" "}
          speed, for writing the reply.
        </p>
      </EmptyState>
      <div class="examples">
        {examples.map((example) => (
          <Button key={example} onClick={() => onExample(example)}>
            {example}
          </Button>
        ))}
      </div>
      {target.endpoint.simulated && (
        <div class="card">
          <Notice tone="caution">
            <b>This is a simulated engine.</b> Its words and its speed are made up; the measuring is real.
          </Notice>
          {endpoints.every(({ simulated }) => simulated) && <AddEndpoint onAdded={onAdded} />}
        </div>
      )}
    </div>
  );
}
