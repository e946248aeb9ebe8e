import { ArrowUp, Square } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { sessions } from "../data/sessions";
import { useStore } from "../data/store";
import type { CommandInfo as Command } from "../data/types";
import { Button, IconButton } from "../parts/Buttons";
import { tell } from "../parts/Toasts";
import { AttachButton, attach, Thumbnail } from "./Attachments";
import { draftsOf } from "./drafts";
import { isComposing, isSendKey } from "./keys";
import { Leftovers } from "./Leftovers";
import { type Offer, offersFor } from "./offers";
import * as outbox from "./outbox";
import { isBlank, NOTHING, type Typed, type Verb } from "./unsent";

type Props = {
  /** Empty for one that has yet to be started. */
  session: string;
  placeholder: string;
  commands?: Command[];
  /** Given while the agent runs. */
  onStop?: () => unknown;
  onSend: outbox.Deliver;
  children?: ComponentChildren;
};

export function Composer({ session, placeholder, commands = [], onStop, onSend, children }: Props) {
  const drafts = draftsOf(session);
  const unsent = useStore(drafts.unsent);
  const { text, images } = unsent.message ?? NOTHING;
  const [picked, pick] = useState(0);
  const box = useRef<HTMLTextAreaElement>(null);
  const attaching = useRef<Promise<unknown>>(undefined);
  const offered = offersFor(text, commands, useStore(sessions)?.filter(({ id }) => id !== session) ?? []);
  const empty = isBlank(unsent.message);
  const sending = unsent.outbox?.some(({ failed }) => !failed);

  const revise = (next: (old: Typed) => Partial<Typed>) =>
    drafts.change(({ message = NOTHING }) => ({ message: { ...message, ...next(message) } }));
  const write = (typed: string) => {
    revise(() => ({ text: typed }));
    pick(0);
  };
  const add = (files: Iterable<File>) => {
    const work = Promise.all([attach([...files]), attaching.current])
      .then(([added]) => revise((old) => ({ images: [...old.images, ...added] })))
      .catch((error) => tell(error.message, true))
      .finally(() => {
        if (attaching.current === work) attaching.current = undefined;
      });
    attaching.current = work;
  };
  const complete = (offer: Offer) => {
    write(offer.text);
    box.current?.focus();
  };

  const submit = async (verb: Verb) => {
    if (attaching.current) await attaching.current;
    outbox.submit(drafts, verb, onSend);
  };

  const keyDown = (event: KeyboardEvent) => {
    if (isComposing(event)) return;
    const offer = offered[picked];
    const move = { ArrowDown: 1, ArrowUp: offered.length - 1 }[event.key];
    const partial = offer && !text.endsWith(offer.label);
    if (offer && move !== undefined) pick((picked + move) % offered.length);
    else if (offer && (event.key === "Tab" || (partial && isSendKey(event)))) complete(offer);
    else if (isSendKey(event)) submit(onStop && !event.altKey ? "steer" : "followup");
    else if (event.key === "Escape" && onStop && empty && !event.repeat) onStop();
    else return;
    event.preventDefault();
  };

  useLayoutEffect(() => {
    // It may appear late, while the user already types in the search box.
    const typing = document.activeElement?.matches("input, textarea");
    if (!typing && matchMedia("(pointer: fine)").matches) box.current?.focus();
  }, []);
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
        <div
          class="commands"
          role="listbox"
          id="commands"
          aria-label={text.startsWith("/") ? "Commands" : "Sessions to mention"}
        >
          {offered.map((offer, index) => (
            <button
              type="button"
              role="option"
              id={`command-${index}`}
              key={offer.label}
              tabIndex={-1}
              aria-selected={index === picked}
              onClick={() => complete(offer)}
            >
              <b>{offer.label}</b>
              <span class="gist">{offer.help}</span>
            </button>
          ))}
        </div>
      )}
      <Leftovers drafts={drafts} deliver={onSend} />
      {!!images.length && (
        <div class="thumbnails">
          {images.map((image) => (
            <Thumbnail
              key={image.name}
              session={session}
              image={image}
              onRemove={() => revise((old) => ({ images: old.images.filter((each) => each !== image) }))}
            />
          ))}
        </div>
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
        {sending && <span class="spinner" role="img" aria-label="Sending" />}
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
