import { useState } from "preact/hooks";
import { draftsOf } from "../control/drafts";
import { get, send, sessionPath } from "../data/api";
import { useLoad } from "../data/load";
import { go } from "../data/route";
import { refreshSessions } from "../data/sessions";
import type { SessionHeader, Status, Summary } from "../data/types";
import { Button } from "../parts/Buttons";
import { Dialog } from "../parts/Dialog";
import { attempt } from "../parts/Toasts";
import { plural } from "../text/format";

type Props = { status: Status; header?: SessionHeader; onClose: () => void };

export function DeleteDialog({ status: { id, title, cwd }, header, onClose }: Props) {
  const { value: children, error } = useLoad(() => get<Summary[]>(sessionPath(id, "subagents")), id);
  const [too, setToo] = useState(true);
  const source = header?.origin === "fork" && header.parent_session;
  const remove = async () => {
    const others = (too && children) || [];
    await send(sessionPath(id), { subagents: !!others.length }, "DELETE");
    for (const gone of [id, ...others.map((child) => child.id)]) draftsOf(gone).forget();
    await refreshSessions();
    go("#/");
  };
  return (
    <Dialog title={source ? "Delete this fork?" : "Delete this session?"} onClose={onClose}>
      <p class="plain">
        {source ? "The fork" : "The session"} <code>{id}</code>
        {title && `, “${title}”,`} will be stopped and its log deleted for good.
        {source ? ` This does not affect ${source}, which it was forked from.` : " Any forks of it stay."}
      </p>
      {!!children?.length && (
        <div class="doomed">
          <label>
            <input type="checkbox" checked={too} onChange={() => setToo(!too)} /> Also delete its{" "}
            {plural(children.length, "subagent")}
          </label>
          <ul>
            {children.map((child) => (
              <li key={child.id} class="gist hint">
                {child.title || child.id}
              </li>
            ))}
          </ul>
        </div>
      )}
      <p class="hint plain">Its files in {cwd} stay as they are.</p>
      {error && (
        <p class="banner" role="alert">
          {error}
        </p>
      )}
      <div class="buttons">
        <Button class="danger" disabled={!children} onClick={() => attempt(remove)}>
          Delete for good
        </Button>
      </div>
    </Dialog>
  );
}
