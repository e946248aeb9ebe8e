import { Download, Redo2, RefreshCw, Undo2 } from "lucide-preact";
import { useRef, useState } from "preact/hooks";
import { download, request, send, sessionPath } from "../data/api";
import { useLoad } from "../data/load";
import type { Changes, Status, Undone } from "../data/types";
import { Button, IconButton } from "../parts/Buttons";
import { Diff, Tally } from "../parts/Diff";
import { Fold } from "../parts/Fold";
import { attempt } from "../parts/Toasts";
import { plural } from "../text/format";
import { hunksByPath } from "../text/patch";

const OPEN_FILES = 10;
const PAGE = 200;

export function ChangesView({ status }: { status: Status }) {
  const { id } = status;
  const [to, setTo] = useState<number>();
  const [undone, setUndone] = useState<Undone>();
  const [actions, setActions] = useState(0);
  const [shown, setShown] = useState(PAGE);
  // Each comparison is a command in the session's log, so it is not repeated at every step.
  const version = `${to} ${actions} ${status.status}`;
  const { value: changes, error } = useLoad(() => compare(id, to), version);
  const checkpoints = useRef<Changes["checkpoints"]>([]);
  if (changes && to === undefined) checkpoints.current = changes.checkpoints;
  const running = status.status === "running";
  const act = (verb: "undo" | "redo", body = {}) =>
    attempt(async () => {
      setUndone(await send<Undone>(sessionPath(id, verb), body));
      setActions((count) => count + 1);
    });
  if (!changes) return <p class="empty">{error ?? "Comparing…"}</p>;
  const { files } = changes;
  const firstOfTurn = checkpoints.current.filter((each, index, all) => each.turn !== all[index - 1]?.turn);
  const total = (side: "added" | "removed") => files.reduce((sum, file) => sum + (file[side] ?? 0), 0);
  return (
    <div class="changes">
      <div class="toolbar">
        <select
          class="field"
          aria-label="Changes since"
          onChange={({ currentTarget: { value } }) => setTo(value ? Number(value) : undefined)}
        >
          <option value="">The whole session</option>
          {firstOfTurn.slice(1).map(({ seq, turn }) => (
            <option key={seq} value={seq - 1}>
              From turn {turn} on
            </option>
          ))}
        </select>
        <span class="hint">{plural(files.length, "file")}</span>
        <Tally added={total("added")} removed={total("removed")} />
        <IconButton
          icon={RefreshCw}
          label="Compare again"
          class="push"
          onClick={() => setActions(actions + 1)}
        />
        <IconButton
          icon={Download}
          label="Save as a patch"
          disabled={!changes.patch}
          onClick={() => attempt(() => download(`/blobs/${changes.patch?.digest}`, `${id}.patch`))}
        />
        <Button disabled={running} onClick={() => act("redo")}>
          <Redo2 /> Redo
        </Button>
        <Button
          disabled={running || !files.length}
          title={running ? "Stop the agent first" : undefined}
          onClick={() => act("undo", { to })}
        >
          <Undo2 /> Undo all
        </Button>
      </div>
      <div class="scroller">
        <div class="column">
          {changes.problem && <p class="banner">{changes.problem}</p>}
          {undone && (
            <div class="banner plain" role="status">
              Restored {plural(undone.restored.length, "file")}.
              {undone.conflicts.map(({ path, reason }) => `\n${path} was left as it is: ${reason}`)}
            </div>
          )}
          {files.slice(0, shown).map(({ path, status: kind, added, removed }, index) => (
            <div key={path} class="file">
              <Fold
                class="tool"
                open={index < OPEN_FILES}
                summary={
                  <>
                    <span class="subject">{path}</span>
                    <span class="badge">{kind}</span>
                    <Tally added={added} removed={removed} />
                  </>
                }
              >
                <Diff patch={changes.hunks.get(path) ?? ""} path={path} />
              </Fold>
              <IconButton
                icon={Undo2}
                label={`Undo ${path}`}
                disabled={running}
                onClick={() => act("undo", { to, paths: [path] })}
              />
            </div>
          ))}
          {files.length > shown && (
            <Button class="quiet more" onClick={() => setShown(shown + PAGE)}>
              Show more files
            </Button>
          )}
          {!files.length && <p class="empty">No files differ from how the agent found them.</p>}
        </div>
      </div>
    </div>
  );
}

async function compare(id: string, to?: number) {
  const changes = await send<Changes>(sessionPath(id, "changes"), { to });
  const patch = changes.patch ? await (await request(`/blobs/${changes.patch.digest}`)).text() : "";
  return { ...changes, hunks: hunksByPath(patch) };
}
