import { Pencil, Trash2 } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { useStore } from "../data/store";
import { Button, IconButton } from "../parts/Buttons";
import { attempt } from "../parts/Toasts";
import type { Drafts } from "./drafts";
import { type Deliver, sendAgain } from "./outbox";
import { gistOf, joined, type Outgoing } from "./unsent";

/** What is unsent and not in the box: messages that failed, and the drafts of other tabs. */
export function Leftovers({ drafts, deliver }: { drafts: Drafts; deliver: Deliver }) {
  const failed = useStore(drafts.unsent).outbox?.filter((outgoing) => outgoing.failed) ?? [];
  const others = useStore(drafts.others)
    .map((draft) => ({ writer: draft.writer, gist: gistOf(JSON.parse(draft.content)) }))
    .filter(({ gist }) => gist);
  useEffect(() => {
    const look = () => void drafts.lookAround().catch(() => {});
    look();
    addEventListener("focus", look);
    return () => removeEventListener("focus", look);
  }, [drafts]);
  const bring = async (writer: string) => {
    await drafts.lookAround();
    const draft = drafts.others.value.find((each) => each.writer === writer);
    if (draft) drafts.take(draft);
  };
  const takeOut = (outgoing: Outgoing, edit: boolean) =>
    drafts.change(({ outbox, message }) => ({
      outbox: outbox?.filter(({ id }) => id !== outgoing.id),
      ...(edit && { message: joined(outgoing, message), tried: outgoing }),
    }));
  if (!failed.length && !others.length) return null;
  return (
    <ul class="leftovers" aria-label="Not sent">
      {failed.map((outgoing) => (
        <li key={outgoing.id}>
          <span class="badge failed">Failed</span>
          <span class="gist">{outgoing.text || "An image"}</span>
          <Button class="quiet" onClick={() => sendAgain(drafts, outgoing, deliver)}>
            Send again
          </Button>
          <IconButton icon={Pencil} label="Edit" onClick={() => takeOut(outgoing, true)} />
          <IconButton icon={Trash2} label="Remove" onClick={() => takeOut(outgoing, false)} />
        </li>
      ))}
      {others.map(({ writer, gist }) => (
        <li key={writer}>
          <span class="badge">From another tab</span>
          <span class="gist">{gist}</span>
          <Button class="quiet" onClick={() => attempt(() => bring(writer))}>
            Bring it here
          </Button>
        </li>
      ))}
    </ul>
  );
}
