import { useState } from "preact/hooks";
import { send, sessionPath } from "../data/api";
import type { Status } from "../data/types";
import { Button } from "../parts/Buttons";
import { Dialog } from "../parts/Dialog";
import { attempt } from "../parts/Toasts";
import { plural } from "../text/format";

/** It asks first if closing would stop work, or discard a message. */
export function CloseButton({ status }: { status: Status }) {
  const [asking, ask] = useState(false);
  const queued = status.inbox.filter(({ source }) => source === "user");
  const working = status.phase === "running" || status.phase === "maintenance";
  const close = async () => (await attempt(() => send(sessionPath(status.id, "close")))) && ask(false);
  if (status.phase === "closed") return null;
  return (
    <>
      <Button onClick={() => (working || queued.length ? ask(true) : close())}>Close</Button>
      {asking && (
        <Dialog title="Close this session?" onClose={() => ask(false)}>
          {working && <p>The agent is at work. Its turn and its commands will be stopped.</p>}
          {!!queued.length && (
            <>
              <p>
                {plural(queued.length, "queued message")} will be discarded unread. The conversation keeps the
                text, with a button to send it again.
              </p>
              <ul class="discarding">
                {queued.map(({ id, text }) => (
                  <li key={id} class="gist">
                    {text || "An image"}
                  </li>
                ))}
              </ul>
            </>
          )}
          <div class="buttons">
            <Button onClick={() => ask(false)}>Keep it open</Button>
            <Button class="danger" onClick={close}>
              Close the session
            </Button>
          </div>
        </Dialog>
      )}
    </>
  );
}
