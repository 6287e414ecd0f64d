import { CopyButton } from "./kit";
import "./outline.css";

export function Command({ text }: { text: string }) {
  return (
    <div class="shell-command">
      <code>{text.split(/( )/).map((word, i) => (word.startsWith("-") ? <span key={i}>{word}</span> : word))}</code>
      <CopyButton text={text} label="Copy the command" />
    </div>
  );
}
