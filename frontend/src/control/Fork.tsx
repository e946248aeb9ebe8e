import { GitFork } from "lucide-preact";
import { useEffect, useState } from "preact/hooks";
import { get, send, sessionPath } from "../data/api";
import { useLoad } from "../data/load";
import { go, linkTo } from "../data/route";
import { refreshSessions } from "../data/sessions";
import { Store, useStore } from "../data/store";
import type { SessionHeader, Status } from "../data/types";
import { Button } from "../parts/Buttons";
import { Dialog } from "../parts/Dialog";
import { saveDraft } from "./drafts";
import { Options } from "./Options";

type Cut = { at?: number; draft?: string };
const asked = new Store<Cut | undefined>(undefined);

/** Offers a session that shares the events up to `at`, with `draft` ready in its message box. */
export const fork = (at?: number, draft?: string) => asked.set({ at, draft });

export function ForkDialog({ status }: { status: Status }) {
  const cut = useStore(asked);
  useEffect(() => () => asked.set(undefined), []);
  return cut ? <Form status={status} {...cut} /> : null;
}

function Form({ status: { id, cwd }, at, draft = "" }: { status: Status } & Cut) {
  const { value: facts, error } = useLoad(() => get<{ no_worktree?: string }>(sessionPath(id, "fork")), id);
  const [chosen, choose] = useState<"worktree" | "shared">();
  const [failure, fail] = useState<string>();
  const place = chosen ?? (facts?.no_worktree ? "shared" : "worktree");
  const start = async () => {
    const forked = await send<{ id: string }>(sessionPath(id, "fork"), {
      at,
      worktree: place === "worktree",
    });
    saveDraft(forked.id, draft);
    refreshSessions();
    go(linkTo(forked.id));
  };
  return (
    <Dialog title="Fork this session" onClose={() => asked.set(undefined)}>
      {facts && (
        <Options
          label="Files"
          value={place}
          onChange={choose}
          options={[
            {
              value: "worktree",
              label: "In a worktree of its own",
              hint:
                facts.no_worktree ??
                `It gets a branch, and a copy of the files as they ${at === undefined ? "are now" : "were then"}, without the ignored ones. /merge brings its work home.`,
              disabled: !!facts.no_worktree,
            },
            {
              value: "shared",
              label: "In the same folder",
              hint: `It shares ${cwd} with this session. The files stay as they are now, and each session can overwrite the other's work.`,
            },
          ]}
        />
      )}
      {(failure ?? error) && (
        <p class="banner" role="alert">
          {failure ?? error}
        </p>
      )}
      <div class="buttons">
        <Button class="primary" disabled={!facts} onClick={() => start().catch((why) => fail(why.message))}>
          Fork
        </Button>
      </div>
    </Dialog>
  );
}

/** A fork begins with its parent's title, so this has its id. */
export function ForkMark({ header }: { header?: SessionHeader }) {
  if (header?.origin !== "fork") return null;
  const label = `Fork ${header.id} of ${header.parent_session}`;
  return (
    <span class="badge fork" role="img" aria-label={label} title={label}>
      <GitFork />
      <span class="gist">{header.id}</span>
    </span>
  );
}
