import { CopyButton } from "./kit";
import "./view.css";

export function Command({ text }: { text: string }) {
  return (
    <div class="shell-command">
      <code>
        {text.split(/( )(?=--)/).map((part, i) => (part.startsWith("--") ? <span key={i}>{part}</span> : part))}
      </code>
      <CopyButton text={text} label="Copy the command" />
    </div>
  );
}
