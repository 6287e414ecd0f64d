import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { IconButton } from "./controls";

export type Tone = "good" | "caution" | "bad" | "accent";

/** The view's only h1. Its children are the actions at its side. */
export function PageHeader(props: { title: string; description?: ComponentChildren; children?: ComponentChildren }) {
  return (
    <div class="page-header">
      <div>
        <h1>{props.title}</h1>
        {props.description && <p>{props.description}</p>}
      </div>
      {props.children && <div class="actions">{props.children}</div>}
    </div>
  );
}

interface PanelProps {
  title?: ComponentChildren;
  description?: ComponentChildren;
  actions?: ComponentChildren;
  class?: string;
  children: ComponentChildren;
}

/** Its title is an h2. Its class is "card", since the charts have "panel". */
export function Panel({ title, description, actions, class: extra = "", children }: PanelProps) {
  return (
    <section class={`card ${extra}`}>
      {(title || actions) && (
        <div class="card-header">
          <div>
            {title && <h2>{title}</h2>}
            {description && <p class="hint">{description}</p>}
          </div>
          {actions && <div class="actions">{actions}</div>}
        </div>
      )}
      {children}
    </section>
  );
}

export function Badge({ tone, children }: { tone?: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone ?? ""}`}>{children}</span>;
}

/** Takes a thead and a tbody, and scrolls sideways if it must. A cell of class "number" is aligned right. */
export function Table({ label, children }: { label: string; children: ComponentChildren }) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
    <section class="table" tabIndex={0} aria-label={label}>
      <table>{children}</table>
    </section>
  );
}

/** A modal that is open for as long as it is rendered. */
export function Dialog({ title, onClose, children }: { title: string; onClose(): void; children: ComponentChildren }) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} class="card" aria-label={title} onClose={onClose}>
      <div class="card-header">
        <h2>{title}</h2>
        <IconButton icon="close" label="Close" onClick={() => dialog.current?.close()} />
      </div>
      {children}
    </dialog>
  );
}
