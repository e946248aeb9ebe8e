import { GitBranch, Undo2, X } from "lucide-preact";
import type { Conflict, FileChange, GitChange, Undone } from "../data/types";
import { IconButton } from "../parts/Buttons";
import { Diff, Tally } from "../parts/Diff";
import { Fold } from "../parts/Fold";
import { plural, unmasked } from "../text/format";
import type { Line } from "../text/patch";
import { type Comments, LineComment } from "./Comments";

/** Missing while the agent is at work. */
type Undo = ((id: string) => unknown) | undefined;

export const nameOf = (file: FileChange) =>
  unmasked(file.old_path ? `${file.old_path} → ${file.path}` : file.path);

export function FileRow(props: { file: FileChange; open: boolean; undo: Undo; comments: Comments }) {
  const { file, open, comments } = props;
  const undo = file.conflict ? undefined : props.undo;
  const beside = (line: Line, hunk: number) => {
    if (line.kind !== "hunk") return <LineComment path={file.path} line={line} comments={comments} />;
    if (file.hunks.length < 2 || !line.text.startsWith("@@")) return null;
    const label = `Undo part ${hunk + 1} of ${file.path}`;
    return <UndoButton label={label} id={file.hunks[hunk]?.id ?? ""} undo={undo} />;
  };
  return (
    <div class="file">
      <Fold
        class="tool"
        open={open}
        summary={
          <>
            <span class="subject">{nameOf(file)}</span>
            <span class={file.conflict ? "badge waiting" : "badge"}>
              {file.conflict ? "changed since" : file.status}
            </span>
            <Tally added={file.added} removed={file.removed} />
          </>
        }
      >
        {file.conflict && <p class="hint padded">This cannot be undone: {file.conflict}.</p>}
        {file.hidden ? (
          <p class="hint padded">The lines are not shown: {file.hidden}.</p>
        ) : file.status === "renamed" && !file.hunks.length && file.added === 0 ? (
          <p class="hint padded">Its content is the same.</p>
        ) : (
          <Diff patch={file.hunks.map((hunk) => hunk.text).join("")} path={file.path} beside={beside} />
        )}
      </Fold>
      <UndoButton label={`Undo ${file.path}`} id={file.id} undo={undo} />
    </div>
  );
}

export function GitRow({ change, undo }: { change: GitChange; undo: Undo }) {
  return (
    <div class="file">
      <p class="git-change">
        <GitBranch />
        <span>
          <b>{change.name}</b> {change.what}
          {change.conflict && `. This cannot be undone: ${change.conflict}.`}
        </span>
      </p>
      <UndoButton label={`Undo ${change.name}`} id={change.id} undo={change.conflict ? undefined : undo} />
    </div>
  );
}

function UndoButton({ label, id, undo }: { label: string; id: string; undo: Undo }) {
  return <IconButton icon={Undo2} label={label} disabled={!undo} onClick={() => undo?.(id)} />;
}

export function Losses({ lost }: { lost: Conflict[] }) {
  if (!lost.length) return null;
  return (
    <p class="banner losses">
      <b>Undo cannot restore these.</b>
      {lost.map(({ path, reason }) => `\n${path}: ${reason}.`)}
    </p>
  );
}

export function Outcome({ undone, onClose }: { undone: Undone; onClose: () => void }) {
  return (
    <div class="banner outcome" role="status">
      <span>
        Restored {[plural(undone.restored.length, "file"), ...undone.git].join(", ")}.
        {undone.conflicts.map(({ path, reason }) => `\n${path} was left as it is: ${reason}`)}
        {undone.uncertain.length > 0 && `\nLeft ${plural(undone.uncertain.length, "uncertain change")}.`}
        {undone.lost.map(({ path }) => `\n${path} could not be restored.`)}
      </span>
      <IconButton icon={X} label="Dismiss" onClick={onClose} />
    </div>
  );
}
