import { useEffect, useRef, useState } from "preact/hooks";
import { Losses } from "../changes/Rows";
import { Steps } from "../changes/UndoDialog";
import { get, request, send, sessionPath } from "../data/api";
import { useLoad } from "../data/load";
import { route } from "../data/route";
import type { Changes, Message, Status, Undone } from "../data/types";
import { Button } from "../parts/Buttons";
import { Dialog } from "../parts/Dialog";
import { attempt, tell } from "../parts/Toasts";
import { plural } from "../text/format";
import { draftsOf, giveBack, useDraft } from "./drafts";
import { Options } from "./Options";

type Point = { seq: number; gist: string; node?: number };
type Preview = { changes: Changes; fingerprint: string; caveat?: string };
type Rewound = { message: Message; undone?: Undone; complete: boolean };
type Scope = "both" | "conversation" | "files";

/** Offers to go back to the message with the seq `to`, by default the latest. */
export const rewind = (to?: number, id = route.value.id ?? "") =>
  draftsOf(id).change(() => ({ rewind: { to } }));

export function RewindDialog({ status }: { status: Status }) {
  const [wanted, revise] = useDraft(status.id, "rewind");
  const close = () => revise(() => undefined);
  if (!wanted) return null;
  return (
    <Dialog title="Rewind to a message" onClose={close}>
      <Points status={status} to={wanted.to} asked={wanted.asked} />
    </Dialog>
  );
}

/** Ends a rewind whose answer was lost. The log still has the message. */
async function finish(id: string, to: number) {
  const [event] = await get<{ data: Message }[]>(sessionPath(id, "events"), { start: to, limit: 1 });
  if (!event) return;
  const whole = event.data.content.map(async (block) =>
    block.type === "text" && block.blob
      ? { ...block, text: await (await request(`/blobs/${block.blob.digest}`)).text() }
      : block,
  );
  const content = await Promise.all(whole);
  draftsOf(id).change(() => ({ rewind: undefined }));
  await giveBack(id, { ...event.data, content });
}

function Points({ status, to, asked }: { status: Status; to?: number; asked?: boolean }) {
  const [failed, setFailed] = useState(0);
  const { value, error } = useLoad(() => get<Point[]>(sessionPath(status.id, "rewind")), failed);
  // While the server is away, the form stays, with its button to try again.
  const known = useRef(value);
  known.current = value ?? known.current;
  const points = known.current;
  const point = to === undefined ? points?.at(-1) : points?.find(({ seq }) => seq === to);
  const done = asked && points && !point ? to : undefined;
  useEffect(() => {
    if (done !== undefined) attempt(() => finish(status.id, done));
  }, [done]);
  if (!points) return <p class="hint">{error ?? "Loading…"}</p>;
  if (done !== undefined) return <p>The conversation has been rewound.</p>;
  if (!point) return <p>There is no such message to go back to.</p>;
  return (
    <>
      <label class="picker">
        <span>Go back to before</span>
        <select
          class="field"
          value={point.seq}
          onChange={(event) => rewind(Number(event.currentTarget.value))}
        >
          {points.map(({ seq, gist }) => (
            <option key={seq} value={seq}>
              {gist}
            </option>
          ))}
        </select>
      </label>
      {status.phase === "running" ? (
        <p class="banner">The agent is at work. Wait for it, or stop it first.</p>
      ) : (
        <Form key={point.seq} status={status} point={point} onFailure={() => setFailed((n) => n + 1)} />
      )}
    </>
  );
}

type FormProps = { status: Status; point: Point; onFailure: () => void };

function Form({ status: { id, commands }, point, onFailure }: FormProps) {
  const [failures, setFailures] = useState<string[]>([]);
  const [wanted, revise] = useDraft(id, "rewind");
  const undoes = commands.some(({ name }) => name === "undo");
  const { value: preview, error } = useLoad(
    async () => (undoes ? send<Preview>(sessionPath(id, "rewind", "preview"), { to: point.seq }) : null),
    failures.length,
  );
  if (preview === undefined && !error) return <p class="hint">Comparing the files…</p>;
  const files = [...(preview?.changes.files ?? []), ...(preview?.changes.git ?? [])];
  const lost = preview?.changes.lost ?? [];
  const allowed = { both: !!(files.length && point.node), conversation: !!point.node, files: !!files.length };
  const scope = [wanted?.scope, ...(Object.keys(allowed) as Scope[])].find((one) => one && allowed[one]);
  const option = (value: Scope, label: string, hint: string) => ({
    value,
    label,
    hint,
    disabled: !allowed[value],
  });
  const act = async () => {
    const body = { to: point.seq, scope, expect: preview?.fingerprint };
    revise((old) => ({ ...old, to: point.seq, asked: true }));
    const { message, undone, complete } = await send<Rewound>(sessionPath(id, "rewind"), body);
    revise(() => undefined);
    const problems = [...(undone?.conflicts ?? []), ...(undone?.lost ?? [])];
    const doubts = (undone?.uncertain ?? []).map((path) => ({ path, reason: "it may be someone else's" }));
    const left = [...problems, ...doubts].map(({ path, reason }) => ` ${path}: ${reason}.`).join("");
    if (!complete) tell(`Some files could not be taken back.${left}`, true);
    else if (undone) tell(`Took back the changes to ${plural(undone.restored.length, "file")}.`);
    await giveBack(id, message);
  };
  const fail = (why: Error) => {
    setFailures([...failures, why.message]);
    onFailure();
  };
  const trouble = [
    failures.length && `Could not rewind: ${failures.at(-1)}.`,
    error && `The files could not be compared: ${error}.`,
    preview?.caveat && `This may not be all: ${preview.caveat}.`,
    !point.node && "This message has been summarised, so the conversation cannot go back to it. A fork can.",
  ].filter(Boolean);
  return (
    <>
      {!!trouble.length && (
        <p class="banner" role="alert">
          {trouble.join("\n")}
        </p>
      )}
      <Options
        label="What goes back"
        value={scope ?? "both"}
        onChange={(scope) => revise((old) => ({ ...old, scope }))}
        options={[
          option("both", "Conversation and files", "Your own edits stay."),
          option("conversation", "Conversation only", "The agent forgets this message and all after it."),
          option("files", "Files only", "The agent remembers, and is told."),
        ]}
      />
      {preview && !files.length && !lost.length && (
        <p class="hint">There are no changes to files to take back.</p>
      )}
      {scope !== "conversation" && (
        <section aria-label="Changes to take back">
          <Steps changes={files} leave={(change) => change.uncertain} />
        </section>
      )}
      <Losses lost={lost} />
      <div class="buttons">
        <Button class="primary" disabled={!scope} onClick={() => act().catch(fail)}>
          Rewind
        </Button>
      </div>
    </>
  );
}
