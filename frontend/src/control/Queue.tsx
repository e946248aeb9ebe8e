import { CornerUpRight, Pencil, Trash2 } from "lucide-preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { textOf } from "../chat/Messages";
import { get, send, sessionPath } from "../data/api";
import type { Message, Status } from "../data/types";
import { Button, IconButton } from "../parts/Buttons";
import { attempt } from "../parts/Toasts";
import { draftsOf, useDraft, without } from "./drafts";
import { isComposing, isSendKey } from "./keys";

export function Queue({ status }: { status: Status }) {
  const [edits = {}, revise] = useDraft(status.id, "edits");
  const queued = status.inbox.filter(({ source }) => source === "user");
  const isQueued = (id: string) => queued.some((each) => each.id === id);
  const resting = status.phase === "idle" || status.phase === "closed";
  const failed = resting && status.last_reason?.kind === "error";
  const path = (id: string) => sessionPath(status.id, "inbox", id);
  const write = (id: string, text: string) => revise((old) => ({ ...old, [id]: text }));
  const shut = (id: string) => revise((old) => without(old, id));
  const save = async (id: string) => {
    await send(path(id), { text: edits[id] }, "PATCH");
    revise((old) => (old?.[id] === edits[id] ? without(old, id) : old));
  };
  const saveAll = () => Promise.all(Object.keys(edits).filter(isQueued).map(save));
  const open = async (id: string) => {
    await saveAll();
    write(id, textOf((await get<Message>(path(id))).content));
  };
  const goOn = () => attempt(() => saveAll().then(() => send(sessionPath(status.id, "continue"))));
  const toBox = (id: string) => {
    draftsOf(status.id).prepend({ text: edits[id] ?? "", images: [] });
    shut(id);
  };
  const editor = (id: string) => (
    <Editor
      key={id}
      text={edits[id] ?? ""}
      late={!isQueued(id)}
      onInput={(text) => write(id, text)}
      onCancel={() => shut(id)}
      onSave={() => (isQueued(id) ? attempt(() => save(id)) : toBox(id))}
    />
  );
  const late = Object.keys(edits).filter((id) => !isQueued(id));
  if (!queued.length && !late.length && !failed) return null;
  const row = ({ id, target, text }: (typeof queued)[number]) => (
    <li key={id}>
      <span class={target === "next-step" && !resting ? "badge accent" : "badge"}>
        {resting ? "Paused" : target === "next-step" ? "Next step" : "Queued"}
      </span>
      <span class="gist">{text || "An image"}</span>
      {target === "next-turn" && !resting && (
        <IconButton
          icon={CornerUpRight}
          label="Steer with it now"
          onClick={() => attempt(() => send(path(id), { target: "next-step" }, "PATCH"))}
        />
      )}
      <IconButton icon={Pencil} label="Edit" onClick={() => attempt(() => open(id))} />
      <IconButton icon={Trash2} label="Remove" onClick={() => attempt(() => send(path(id), {}, "DELETE"))} />
    </li>
  );
  return (
    <div class="queue">
      {resting && (failed || !!queued.length) && (
        <p class="pause">
          <span>
            {failed && "The last turn failed. "}
            {!!queued.length && "These messages are paused until you send them, or another."}
          </span>
          <Button onClick={goOn}>{failed ? "Retry" : "Send now"}</Button>
        </p>
      )}
      <ul aria-label="Queued messages">
        {[...late.map(editor), ...queued.map((each) => (each.id in edits ? editor(each.id) : row(each)))]}
        {status.queued > status.inbox.length && (
          <li class="hint">and {status.queued - status.inbox.length} more</li>
        )}
      </ul>
    </div>
  );
}

type EditorProps = {
  text: string;
  /** The message has left the queue meanwhile. */
  late: boolean;
  onInput: (text: string) => void;
  onCancel: () => void;
  onSave: () => unknown;
};

function Editor({ text, late, onInput, onCancel, onSave }: EditorProps) {
  const box = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => box.current?.focus(), []);
  const keyDown = (event: KeyboardEvent) => {
    if (event.key === "Escape" && !isComposing(event)) onCancel();
    if (!isSendKey(event)) return;
    event.preventDefault();
    onSave();
  };
  return (
    <li>
      {late && <span class="hint late">This message left the queue before your edit was saved.</span>}
      <textarea
        ref={box}
        class="field"
        aria-label="Queued message"
        value={text}
        onInput={(event) => onInput(event.currentTarget.value)}
        onKeyDown={keyDown}
      />
      <Button onClick={onCancel}>Cancel</Button>
      <Button class="primary" onClick={onSave}>
        {late ? "Move to the message box" : "Save"}
      </Button>
    </li>
  );
}
