import type { ComponentChildren } from "preact";
import { Button } from "./controls";
import { Icon, type IconName } from "./icon";
import type { Tone } from "./layout";

/** Says why there is nothing to show, and what to do about it. */
export function EmptyState(props: { icon?: IconName; title: string; children?: ComponentChildren }) {
  return (
    <div class="state accent">
      <Icon name={props.icon ?? "info"} />
      <h2>{props.title}</h2>
      {props.children}
    </div>
  );
}

export function Loading({ label = "Loading…" }: { label?: string }) {
  return (
    <div class="state" role="status">
      <i class="spinner" />
      {label}
    </div>
  );
}

export function ErrorState(props: { title?: string; message: string; onRetry?(): void }) {
  return (
    <div class="state bad" role="alert">
      <Icon name="alert" />
      <h2>{props.title ?? "That did not load"}</h2>
      <p>{props.message}</p>
      {props.onRetry && (
        <Button icon="refresh" onClick={() => props.onRetry?.()}>
          Try again
        </Button>
      )}
    </div>
  );
}

/** A line of advice, or of bad news, among other content. */
export function Notice(props: { tone?: Tone; action?: ComponentChildren; children: ComponentChildren }) {
  const { tone, action, children } = props;
  return (
    <div class={`notice ${tone ?? ""}`} role={tone === "bad" ? "alert" : undefined}>
      <Icon name={tone === "bad" || tone === "caution" ? "alert" : tone === "good" ? "check" : "info"} />
      <div>{children}</div>
      {action}
    </div>
  );
}
