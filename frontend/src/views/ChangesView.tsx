import { Download, Redo2, RefreshCw, Undo2 } from "lucide-preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { CommentsBar, useComments } from "../changes/Comments";
import { FileRow, GitRow, Losses, Outcome } from "../changes/Rows";
import { compare, type Scope, UndoDialog } from "../changes/UndoDialog";
import { download, send, sessionPath } from "../data/api";
import { useLoad } from "../data/load";
import type { Changes, Status, Undone } from "../data/types";
import { Button, IconButton } from "../parts/Buttons";
import { Tally } from "../parts/Diff";
import { attempt } from "../parts/Toasts";
import { plural } from "../text/format";

const OPEN_FILES = 10;
const PAGE = 200;

export function ChangesView({ status }: { status: Status }) {
  const { id } = status;
  const [chosen, choose] = useState("{}");
  const [undone, setUndone] = useState<Undone>();
  const [looks, setLooks] = useState(0);
  const [shown, setShown] = useState(PAGE);
  const [previewing, setPreviewing] = useState(false);
  const comments = useComments(id);
  const scope: Scope = JSON.parse(chosen);
  const lookAgain = () => setLooks((count) => count + 1);
  useEffect(() => {
    addEventListener("focus", lookAgain);
    return () => removeEventListener("focus", lookAgain);
  }, []);
  const load = async () => ({ chosen, changes: await compare(id, scope) });
  const { value, error } = useLoad(load, `${chosen} ${looks} ${status.status}`);
  const changes = value?.chosen === chosen ? value.changes : undefined;
  const checkpoints = useRef<Changes["checkpoints"]>([]);
  if (changes && chosen === "{}") checkpoints.current = changes.checkpoints;
  const turns = checkpoints.current.filter((each, index, all) => each.turn !== all[index - 1]?.turn);
  const running = status.status === "running";
  const act = async (verb: "undo" | "redo", body = {}) => {
    await attempt(async () => setUndone(await send<Undone>(sessionPath(id, verb), body)));
    lookAgain();
  };
  const undo = running ? undefined : (each: string) => act("undo", { ...scope, only: [each] });
  const { files = [], git = [], lost = [] } = changes ?? {};
  const total = (side: "added" | "removed") => files.reduce((sum, file) => sum + (file[side] ?? 0), 0);
  const list = (uncertain: boolean) => [
    files
      .filter((file) => file.uncertain === uncertain)
      .slice(0, shown)
      .map((file, index) => (
        <FileRow key={file.path} file={file} open={index < OPEN_FILES} undo={undo} comments={comments} />
      )),
    git.map((change) => change.uncertain === uncertain && <GitRow change={change} undo={undo} />),
  ];
  return (
    <div class="changes">
      <div class="toolbar">
        <select class="field" aria-label="Changes of" onChange={(event) => choose(event.currentTarget.value)}>
          <option value="{}">The whole session</option>
          {turns.length > 1 &&
            turns.map(({ turn }) => (
              <option key={turn} value={JSON.stringify({ turn })}>
                Turn {turn} alone
              </option>
            ))}
          {turns.slice(1, -1).map(({ seq, turn }) => (
            <option key={seq} value={JSON.stringify({ to: seq - 1 })}>
              From turn {turn} on
            </option>
          ))}
        </select>
        {changes && <span class="hint">{plural(files.length, "file")}</span>}
        {changes && <Tally added={total("added")} removed={total("removed")} />}
        <IconButton icon={RefreshCw} label="Compare again" class="push" onClick={lookAgain} />
        <IconButton
          icon={Download}
          label="Save as a patch"
          disabled={!changes?.patch}
          onClick={() => attempt(() => download(`/blobs/${changes?.patch?.digest}`, `${id}.patch`))}
        />
        <Button disabled={running} onClick={() => act("redo")}>
          <Redo2 /> Redo
        </Button>
        <Button
          disabled={running || !(files.length + git.length)}
          title={running ? "Stop the agent first" : undefined}
          onClick={() => setPreviewing(true)}
        >
          <Undo2 /> Undo all
        </Button>
      </div>
      {undone && <Outcome undone={undone} onClose={() => setUndone(undefined)} />}
      <div class="scroller">
        <div class="column">
          {!changes && <p class="empty">{error ?? "Comparing…"}</p>}
          {changes?.problem && <p class="banner">{changes.problem}</p>}
          <Losses lost={lost} />
          {list(false)}
          {[...files, ...git].some((change) => change.uncertain) && (
            <section aria-label="Uncertain changes">
              <h2>Perhaps not the agent's</h2>
              <p class="hint">These changed while it was at work, but someone else may have changed them.</p>
              {list(true)}
            </section>
          )}
          {files.length > shown && (
            <Button class="quiet more" onClick={() => setShown(shown + PAGE)}>
              Show more files
            </Button>
          )}
          {changes && !(files.length + git.length + lost.length) && (
            <p class="empty">No files differ from how the agent found them.</p>
          )}
        </div>
      </div>
      <CommentsBar id={id} comments={comments} />
      {previewing && (
        <UndoDialog
          id={id}
          scope={scope}
          onClose={(result) => {
            setPreviewing(false);
            setUndone(result);
            lookAgain();
          }}
        />
      )}
    </div>
  );
}
