import { useState } from "preact/hooks";
import { ApiError, send, sessionPath } from "../data/api";
import { useLoad } from "../data/load";
import type { Changes, FileChange, GitChange, Undone } from "../data/types";
import { Button } from "../parts/Buttons";
import { Dialog } from "../parts/Dialog";
import { plural } from "../text/format";
import { Losses, nameOf } from "./Rows";

export type Scope = { to?: number; turn?: number };
type Props = { id: string; scope: Scope; onClose: (undone?: Undone) => void };

const LISTED = 500;
const VERBS = { added: "Delete", deleted: "Bring back", modified: "Restore", renamed: "Rename back" };

export const compare = (id: string, scope: Scope) => send<Changes>(sessionPath(id, "changes"), scope);

/** Lists what undo would do now. The server refuses if that is no longer so when the person confirms. */
export function UndoDialog({ id, scope, onClose }: Props) {
  const [refusals, setRefusals] = useState<string[]>([]);
  const [uncertain, setUncertain] = useState(false);
  const load = async () => ({ after: refusals.length, changes: await compare(id, scope) });
  const { value, error } = useLoad(load, refusals.length);
  const changes = value?.after === refusals.length ? value.changes : undefined;
  const all = [...(changes?.files ?? []), ...(changes?.git ?? [])];
  const doubtful = all.filter((change) => change.uncertain);
  const count = all.filter((change) => !change.conflict && (uncertain || !change.uncertain)).length;
  const confirm = async () => {
    try {
      const expect = changes?.fingerprint;
      onClose(await send<Undone>(sessionPath(id, "undo"), { ...scope, uncertain, expect }));
    } catch (error) {
      const stale = error instanceof ApiError && error.code === "STALE";
      setUncertain(false);
      setRefusals([
        stale ? "Nothing was undone: the list has changed." : (error as Error).message,
        ...refusals,
      ]);
    }
  };
  return (
    <Dialog title="Undo these changes?" onClose={() => onClose()}>
      {refusals[0] && (
        <p class="banner" role="alert">
          {refusals[0]}
        </p>
      )}
      {!changes && <p class="hint">{error ?? "Comparing…"}</p>}
      <Steps changes={all.filter((change) => !change.uncertain)} />
      {doubtful.length > 0 && (
        <label class="confirm">
          <input type="checkbox" checked={uncertain} onChange={() => setUncertain(!uncertain)} />
          Also these, which may be someone else's
        </label>
      )}
      <Steps changes={doubtful} />
      <Losses lost={changes?.lost ?? []} />
      <div class="buttons">
        <Button onClick={() => onClose()}>Cancel</Button>
        <Button class="primary" disabled={!count} onClick={confirm}>
          Undo {plural(count, "change")}
        </Button>
      </div>
    </Dialog>
  );
}

type Change = FileChange | GitChange;

export function Steps({ changes, leave }: { changes: Change[]; leave?: (change: Change) => boolean }) {
  if (!changes.length) return null;
  return (
    <ul class="undo-steps">
      {changes.slice(0, LISTED).map((change) => (
        <li key={change.id}>
          <b>
            {change.conflict || leave?.(change)
              ? "Leave"
              : "status" in change
                ? VERBS[change.status]
                : "Set back"}
          </b>
          <span>
            {"status" in change ? nameOf(change) : `${change.name}, ${change.what}`}
            {change.conflict
              ? `: ${change.conflict}`
              : leave?.(change) && ": it may be someone else's change"}
          </span>
        </li>
      ))}
      {changes.length > LISTED && <li>and {(changes.length - LISTED).toLocaleString()} more</li>}
    </ul>
  );
}
