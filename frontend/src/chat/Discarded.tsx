import { CircleStop } from "lucide-preact";
import { useState } from "preact/hooks";
import { send, sessionPath } from "../data/api";
import type { EventOf } from "../data/types";
import { Button, CopyButton } from "../parts/Buttons";
import { attempt } from "../parts/Toasts";
import { Blocks, textOf } from "./Messages";

const CAUSES: Record<string, string> = {
  user: "a cancel",
  disposed: "a close",
  parent: "the parent agent",
  hook: "a plugin",
};

/** Messages that never reached the model. What plugins tell it is not part of the conversation. */
export function Discarded({ id, event }: { id: string; event: EventOf<"agent/inbox/discarded"> }) {
  const [sent, setSent] = useState(false);
  const shown = event.data.messages.filter(({ source }) => ["user", "agent"].includes(source.kind));
  const resend = async () => setSent(await attempt(() => send(sessionPath(id, "resend"), { at: event.seq })));
  if (!shown.length) return null;
  return (
    <section aria-label="Discarded messages">
      <div class="note">
        <CircleStop />
        <span class="plain">Discarded unread by {CAUSES[event.data.cause]}:</span>
      </div>
      {shown.map((message) => (
        <div key={message.id} class="message user">
          <div class="actions">
            <CopyButton text={textOf(message.content)} />
          </div>
          <div class="bubble">
            {message.source.kind === "agent" && <b>{message.source.name}</b>}
            <Blocks content={message.content} />
          </div>
        </div>
      ))}
      {shown.some(({ source }) => source.kind === "user") && (
        <div class="buttons">
          <Button disabled={sent} onClick={resend}>
            {sent ? "Sent again" : "Send again"}
          </Button>
        </div>
      )}
    </section>
  );
}
