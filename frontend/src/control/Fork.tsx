import { GitFork } from "lucide-preact";
import { useState } from "preact/hooks";
import { get, send, sessionPath } from "../data/api";
import { useLoad } from "../data/load";
import { go, linkTo, route } from "../data/route";
import { refreshSessions } from "../data/sessions";
import type { SessionHeader, Status } from "../data/types";
import { Button } from "../parts/Buttons";
import { Dialog } from "../parts/Dialog";
import { draftsOf, useDraft } from "./drafts";
import { Options } from "./Options";
import type { Unsent } from "./unsent";

type Cut = NonNullable<Unsent["fork"]>;

/** Offers a session that shares the events up to `at`, with `draft` ready in its message box. */
export function fork(at?: number, draft?: string) {
  // The fork's id is chosen here, so that asking again after a lost answer makes no second one.
  draftsOf(route.value.id ?? "").change(() => ({ fork: { id: crypto.randomUUID().slice(-10), at, draft } }));
}

export function ForkDialog({ status }: { status: Status }) {
  const [cut, revise] = useDraft(status.id, "fork");
  return cut ? <Form status={status} cut={cut} onChange={(next) => revise(() => next)} /> : null;
}

type Props = { status: Status; cut: Cut; onChange: (cut?: Cut) => void };

function Form({ status: { id, cwd }, cut, onChange }: Props) {
  const { value: facts, error } = useLoad(() => get<{ no_worktree?: string }>(sessionPath(id, "fork")), id);
  const [failure, fail] = useState<string>();
  const { at, draft, place = facts?.no_worktree ? "shared" : "worktree" } = cut;
  const start = async () => {
    await send(sessionPath(id, "fork"), { at, worktree: place === "worktree", new_id: cut.id });
    await draftsOf(cut.id).load();
    if (draft) draftsOf(cut.id).prepend({ text: draft, images: [] });
    onChange(undefined);
    refreshSessions();
    go(linkTo(cut.id));
  };
  return (
    <Dialog title="Fork this session" onClose={() => onChange(undefined)}>
      {facts && (
        <Options
          label="Files"
          value={place}
          onChange={(place) => onChange({ ...cut, place })}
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
