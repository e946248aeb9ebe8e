import { CornerUpRight, Pencil, Trash2 } from "lucide-preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { textOf } from "../chat/Messages";
import { get, send, sessionPath } from "../data/api";
import type { Message, Status } from "../data/types";
import { Button, IconButton } from "../parts/Buttons";
import { attempt } from "../parts/Toasts";
import { isComposing, isSendKey } from "./drafts";

type Editing = { id: string; text: string };

export function Queue({ status }: { status: Status }) {
  const [editing, edit] = useState<Editing>();
  const path = (id: string) => sessionPath(status.id, "inbox", id);
  const open = async (id: string) => edit({ id, text: textOf((await get<Message>(path(id))).content) });
  const others = status.inbox.filter((queued) => queued.source === "user" && queued.id !== editing?.id);
  if (!others.length && !editing) return null;
  return (
    <ul class="queue" aria-label="Queued messages">
      {/* The editor stays if the agent takes its message meanwhile, so that the typing is not lost. */}
      {editing && (
        <Editor key={editing.id} text={editing.text} path={path(editing.id)} onDone={() => edit(undefined)} />
      )}
      {others.map(({ id, target, text }) => (
        <li key={id}>
          <span class={target === "next-step" ? "badge accent" : "badge"}>
            {target === "next-step" ? "Next step" : "Queued"}
          </span>
          <span class="gist">{text || "An image"}</span>
          {target === "next-turn" && (
            <IconButton
              icon={CornerUpRight}
              label="Steer with it now"
              onClick={() => attempt(() => send(path(id), { target: "next-step" }, "PATCH"))}
            />
          )}
          <IconButton icon={Pencil} label="Edit" onClick={() => attempt(() => open(id))} />
          <IconButton
            icon={Trash2}
            label="Remove"
            onClick={() => attempt(() => send(path(id), {}, "DELETE"))}
          />
        </li>
      ))}
      {status.queued > status.inbox.length && (
        <li class="hint">and {status.queued - status.inbox.length} more</li>
      )}
    </ul>
  );
}

function Editor({ text, path, onDone }: { text: string; path: string; onDone: () => void }) {
  const [typed, type] = useState(text);
  const box = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => box.current?.focus(), []);
  const save = async () => (await attempt(() => send(path, { text: typed }, "PATCH"))) && onDone();
  const keyDown = (event: KeyboardEvent) => {
    if (event.key === "Escape" && !isComposing(event)) onDone();
    if (!isSendKey(event)) return;
    event.preventDefault();
    save();
  };
  return (
    <li>
      <textarea
        ref={box}
        class="field"
        aria-label="Queued message"
        value={typed}
        onInput={(event) => type(event.currentTarget.value)}
        onKeyDown={keyDown}
      />
      <Button onClick={onDone}>Cancel</Button>
      <Button class="primary" onClick={save}>
        Save
      </Button>
    </li>
  );
}
