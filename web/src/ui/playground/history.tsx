import { useState } from "preact/hooks";
import { Button, IconButton } from "../kit";
import { useStore } from "../store";
import { discardRequest, running } from "./asking";
import { type Conversation, conversations, deleteConversation } from "./conversations";
import { forgetDraft } from "./drafts";

const titleLength = 80;

function titleOf(conversation: Conversation): string {
  return conversation.turns[0]?.prompt.trim().slice(0, titleLength) ?? "";
}

export function History({ current, onOpen }: { current: string; onOpen(id: string): void }) {
  const list = useStore(conversations);
  const request = useStore(running);
  const [doomed, setDoomed] = useState("");
  const onDelete = (id: string) => {
    if (doomed !== id) return setDoomed(id);
    discardRequest(id);
    forgetDraft(id);
    deleteConversation(id);
    if (id === current) onOpen("");
  };
  return (
    <div class="history">
      <Button icon="plus" onClick={() => onOpen("")}>
        New conversation
      </Button>
      {list.length === 0 && <p class="hint">Your conversations will be kept here, in this browser only.</p>}
      <ul>
        {list.map((conversation) => {
          const { id } = conversation;
          const title = titleOf(conversation);
          return (
            <li key={id} class={id === current ? "current" : undefined}>
              <button type="button" class="open" aria-current={id === current} onClick={() => onOpen(id)}>
                <span>{title}</span>
                <small>
                  {request?.conversation === id ? "Answering…" : conversation.turns.at(-1)?.answer.author.model}
                  {conversation.unsaved && " · not saved"}
                </small>
              </button>
              <IconButton
                icon={doomed === id ? "check" : "trash"}
                variant={doomed === id ? "danger" : "quiet"}
                label={doomed === id ? `Press again to delete "${title}"` : `Delete "${title}"`}
                // A double click is a slip, and no second thought.
                onClick={(event) => event.detail > 1 || onDelete(id)}
                onBlur={() => setDoomed("")}
              />
            </li>
          );
        })}
      </ul>
    </div>
  );
}
