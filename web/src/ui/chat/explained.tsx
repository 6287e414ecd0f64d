import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";

const windowMargin = 8;

/** Centres the tip above its anchor, or below it where there is no room, and inside the window. */
function place(tip: HTMLElement, anchor: HTMLElement) {
  const box = anchor.getBoundingClientRect();
  const furthest = document.documentElement.clientWidth - tip.offsetWidth - windowMargin;
  const left = Math.max(windowMargin, Math.min(box.left + (box.width - tip.offsetWidth) / 2, furthest));
  const above = box.top - tip.offsetHeight;
  tip.style.left = `${left}px`;
  tip.style.top = `${above >= windowMargin ? above : box.bottom}px`;
}

/** Content that explains itself on hover, focus or touch. Escape dismisses the explanation. */
export function Explained(props: { explanation: string; class?: string; name?: string; children: ComponentChildren }) {
  const id = useId();
  const anchor = useRef<HTMLButtonElement>(null);
  const tip = useRef<HTMLSpanElement>(null);
  const [shown, setShown] = useState(false);
  useLayoutEffect(() => {
    if (!shown) return;
    const controller = new AbortController();
    const options = { capture: true, signal: controller.signal };
    const follow = () => tip.current && anchor.current && place(tip.current, anchor.current);
    follow();
    addEventListener("scroll", follow, options);
    addEventListener("resize", follow, options);
    const dismiss = (event: KeyboardEvent) => {
      if (event.key !== "Escape") return;
      // This Escape is spent, and stops no answer.
      event.preventDefault();
      setShown(false);
    };
    addEventListener("keydown", dismiss, options);
    return () => controller.abort();
  });
  const show = () => setShown(true);
  const hide = () => setShown(false);
  return (
    <span
      class={`explained ${props.class ?? ""}`}
      data-figure={props.name}
      onPointerEnter={show}
      onPointerLeave={(event) => event.pointerType === "mouse" && hide()}
    >
      <button type="button" ref={anchor} aria-describedby={id} onFocus={show} onClick={show} onBlur={hide}>
        {props.children}
      </button>
      <span ref={tip} id={id} role="tooltip" hidden={!shown || !props.explanation}>
        {props.explanation}
      </span>
    </span>
  );
}
