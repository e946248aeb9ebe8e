import { CircleStop } from "lucide-preact";
import { useState } from "preact/hooks";
import { send, sessionPath } from "../data/api";
import type { Discarded as Item } from "../data/types";
import { Button, CopyButton } from "../parts/Buttons";
import { attempt } from "../parts/Toasts";
import { Blocks, textOf } from "./Messages";

export function Discarded({ id, item }: { id: string; item: Item }) {
  const [sent, setSent] = useState(false);
  const resend = async () => setSent(await attempt(() => send(sessionPath(id, "resend"), { at: item.seq })));
  return (
    <section aria-label="Discarded messages">
      <div class="note">
        <CircleStop />
        <span class="plain">{item.title}:</span>
      </div>
      {item.messages.map((message) => (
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
      {item.resendable && (
        <div class="buttons">
          <Button disabled={sent} onClick={resend}>
            {sent ? "Sent again" : "Send again"}
          </Button>
        </div>
      )}
    </section>
  );
}
