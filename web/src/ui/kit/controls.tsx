import type { ComponentChildren, ComponentProps } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Icon, type IconName } from "./icon";

type ButtonProps = Omit<ComponentProps<"button">, "class" | "icon"> & {
  variant?: "plain" | "primary" | "quiet" | "danger";
  icon?: IconName;
  /** Shows a spinner and ignores clicks. Unlike `disabled`, it keeps the focus. */
  busy?: boolean;
};

export function Button({ variant = "plain", icon, busy, onClick, children, ...rest }: ButtonProps) {
  return (
    <button
      type="button"
      class={`button ${variant}`}
      aria-disabled={busy}
      onClick={busy ? undefined : onClick}
      {...rest}
    >
      {busy ? <i class="spinner" /> : icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

export function IconButton({ label, ...rest }: ButtonProps & { icon: IconName; label: string }) {
  return <Button variant="quiet" aria-label={label} title={label} data-icon-only {...rest} />;
}

async function copy(text: string): Promise<void> {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Over plain HTTP, a page that is not on loopback has no clipboard API.
  const fill = (event: ClipboardEvent) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!copied) throw new Error("the browser refused to copy");
}

const copyFeedbackMs = 1500;

export function CopyButton({ text, label }: { text: string; label: string }) {
  const [result, setResult] = useState("");
  useEffect(() => {
    if (!result) return;
    const timer = setTimeout(() => setResult(""), copyFeedbackMs);
    return () => clearTimeout(timer);
  }, [result]);
  const onClick = () =>
    copy(text).then(
      () => setResult("Copied"),
      () => setResult("Could not copy"),
    );
  const icon = result === "Copied" ? "check" : result ? "alert" : "copy";
  return <IconButton icon={icon} label={result || label} onClick={onClick} />;
}

/** Labels the one input, select or textarea inside it. */
export function Field({
  label,
  hint,
  children,
}: {
  label: string;
  hint?: ComponentChildren;
  children: ComponentChildren;
}) {
  return (
    <div class="field">
      {/* biome-ignore lint/a11y/noLabelWithoutControl: the control is the child */}
      <label>
        <span>{label}</span>
        {children}
      </label>
      {hint && <small>{hint}</small>}
    </div>
  );
}
