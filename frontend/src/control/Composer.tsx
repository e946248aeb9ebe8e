import { ArrowUp, Square } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { CommandInfo as Command, Draft } from "../data/types";
import { Button, IconButton } from "../parts/Buttons";
import { attempt } from "../parts/Toasts";
import { AttachButton, type Attachment, attach, base64, Thumbnails } from "./Attachments";
import { isComposing, isSendKey, loadDraft, returned, saveDraft } from "./drafts";

export type Verb = "followup" | "steer";

type Props = {
  draftKey: string;
  placeholder: string;
  commands?: Command[];
  /** Given while the agent runs. */
  onStop?: () => unknown;
  onSend: (draft: Draft, verb: Verb) => Promise<unknown>;
  children?: ComponentChildren;
};

export function Composer({ draftKey, placeholder, commands = [], onStop, onSend, children }: Props) {
  const [text, setText] = useState(() => loadDraft(draftKey));
  const [images, setImages] = useState<Attachment[]>([]);
  const [picked, pick] = useState(0);
  const [sending, setSending] = useState(0);
  const box = useRef<HTMLTextAreaElement>(null);
  const failed = useRef<Draft>(undefined);
  const queue = useRef(Promise.resolve(true));
  const offered = /^\/\S*$/.test(text)
    ? commands.filter(({ name }) => name.startsWith(text.slice(1).toLowerCase()))
    : [];
  const empty = !text.trim() && !images.length;

  const write = (typed: string) => {
    setText(typed);
    saveDraft(draftKey, typed);
    pick(0);
  };
  const add = (files: Iterable<File>) => setImages([...images, ...attach(files)]);
  const complete = (command: Command) => {
    write(`/${command.name} `);
    box.current?.focus();
  };

  /** Messages leave in order. One that failed comes back, and keeps its id so that it cannot arrive twice. */
  const submit = async (verb: Verb) => {
    if (empty) return;
    write("");
    setImages([]);
    setSending((count) => count + 1);
    const deliver = async () => {
      const draft = {
        id: crypto.randomUUID() as string,
        text,
        images: await Promise.all(images.map(base64)),
      };
      const earlier = failed.current;
      if (earlier?.text === text && earlier.images.join() === draft.images.join()) draft.id = earlier.id;
      failed.current = draft;
      await onSend(draft, verb);
      failed.current = undefined;
    };
    queue.current = queue.current.then(() => attempt(deliver));
    if (await queue.current) for (const image of images) URL.revokeObjectURL(image.url);
    else {
      write([text, box.current?.value].filter(Boolean).join("\n\n"));
      setImages((later) => [...images, ...later]);
    }
    setSending((count) => count - 1);
  };

  const keyDown = (event: KeyboardEvent) => {
    if (isComposing(event)) return;
    const command = offered[picked];
    const move = { ArrowDown: 1, ArrowUp: offered.length - 1 }[event.key];
    const partial = command && text !== `/${command.name}`;
    if (command && move !== undefined) pick((picked + move) % offered.length);
    else if (command && (event.key === "Tab" || (partial && isSendKey(event)))) complete(command);
    else if (isSendKey(event)) submit(onStop && !event.altKey ? "steer" : "followup");
    else if (event.key === "Escape" && onStop && empty) onStop();
    else return;
    event.preventDefault();
  };

  useLayoutEffect(() => {
    if (matchMedia("(pointer: fine)").matches) box.current?.focus();
  }, []);
  useLayoutEffect(
    () =>
      returned.subscribe((message) => {
        if (message?.key !== draftKey) return;
        write([message.text, box.current?.value].filter(Boolean).join("\n\n"));
        setImages((later) => [...attach(message.images), ...later]);
        requestAnimationFrame(() => box.current?.focus());
      }),
    [draftKey],
  );
  useLayoutEffect(() => {
    box.current?.style.removeProperty("height");
    if (text) box.current?.style.setProperty("height", `${box.current.scrollHeight}px`);
  }, [text]);

  const takeFiles = (event: Event, files?: FileList) => {
    if (!files?.length) return;
    event.preventDefault();
    add(files);
  };

  return (
    <div class="composer">
      {!!offered.length && (
        <div class="commands" role="listbox" id="commands" aria-label="Commands">
          {offered.map((command, index) => (
            <button
              type="button"
              role="option"
              id={`command-${index}`}
              key={command.name}
              tabIndex={-1}
              aria-selected={index === picked}
              onClick={() => complete(command)}
            >
              <b>/{command.name}</b>
              <span class="gist">{command.help}</span>
            </button>
          ))}
        </div>
      )}
      {!!images.length && (
        <Thumbnails
          images={images}
          onRemove={(gone) => setImages(images.filter((image) => image !== gone))}
        />
      )}
      <textarea
        ref={box}
        id="message"
        aria-label="Message"
        aria-activedescendant={offered.length ? `command-${picked}` : undefined}
        rows={1}
        placeholder={placeholder}
        value={text}
        onInput={(event) => write(event.currentTarget.value)}
        onKeyDown={keyDown}
        onPaste={(event) =>
          event.clipboardData?.getData("text/plain") || takeFiles(event, event.clipboardData?.files)
        }
        onDrop={(event) => takeFiles(event, event.dataTransfer?.files)}
      />
      <div class="composer-bar">
        <AttachButton onFiles={add} />
        <div class="composer-extras">{children}</div>
        {!!sending && <span class="spinner" role="img" aria-label="Sending" />}
        {onStop && !empty && (
          <>
            <Button title="Send it after this turn (Alt+Enter)" onClick={() => void submit("followup")}>
              Queue
            </Button>
            <Button
              class="primary"
              title="Send it at the next step (Enter)"
              onClick={() => void submit("steer")}
            >
              Steer
            </Button>
          </>
        )}
        {onStop ? (
          <IconButton icon={Square} label="Stop" class="stop" onClick={onStop} />
        ) : (
          <IconButton
            icon={ArrowUp}
            label="Send"
            class="primary"
            disabled={empty}
            onClick={() => void submit("followup")}
          />
        )}
      </div>
    </div>
  );
}
