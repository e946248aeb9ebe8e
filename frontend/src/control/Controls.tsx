import { useState } from "preact/hooks";
import { get, send, sessionPath } from "../data/api";
import { useLoad } from "../data/load";
import type { Choices, Status } from "../data/types";
import { Button } from "../parts/Buttons";
import { Dialog } from "../parts/Dialog";
import { attempt } from "../parts/Toasts";
import { count } from "../text/format";
import { Composer } from "./Composer";
import { useDraft } from "./drafts";
import { type Deliver, Refused } from "./outbox";
import { DEFAULT_PERMISSION, EFFORTS, PERMISSIONS, Select, Suggest } from "./Pickers";
import { useOrphanedAnswers } from "./QuestionCard";
import { Queue } from "./Queue";
import { rewind } from "./Rewind";
import { AS_TEXT, commandIn } from "./slash";

/** The worker's ceiling may be below what the session asked for. */
const permissionOf = (status: Status) =>
  status.plugins.sandbox?.permission ?? status.permission ?? DEFAULT_PERMISSION;

/** The result shows in the conversation. */
export const runCommand = (id: string, name: string, args = "", command_id?: string) =>
  send<{ kind: string; text?: string }>(sessionPath(id, "command"), { name, args, command_id });

export function Controls({ status }: { status: Status }) {
  const [configuring, configure] = useState(false);
  useOrphanedAnswers(status);
  const running = status.phase === "running" || status.phase === "maintenance";
  const say: Deliver = async (draft, verb, release) => {
    dispatchEvent(new Event("sent"));
    const known = status.commands.map(({ name }) => name);
    const command = await commandIn(draft.text, known);
    if (!command) return send(sessionPath(status.id, verb), draft);
    const { name, args } = command;
    // A closed session names no commands until it is resumed, and then refuses an unknown one itself.
    if (known.length && !known.includes(name))
      throw new Error(`There is no /${name}. Type / to list the commands. ${AS_TEXT}`);
    if (draft.images.length) throw new Error(`/${name} takes no images.`);
    if (name === "rewind") return rewind(args ? Number(args) : undefined, status.id);
    // A command may take minutes, and must not hold up the messages after it.
    release();
    const done = await runCommand(status.id, name, args, draft.id);
    if (done.kind === "error") throw new Refused(`/${name} failed.`);
  };
  const stop = () => attempt(() => send(sessionPath(status.id, "cancel"), { keep_inbox: true }));
  return (
    <div class="controls column">
      <Queue status={status} />
      <Composer
        session={status.id}
        placeholder={running ? "Enter steers, Alt+Enter queues" : "Send a message, or / for commands"}
        commands={status.commands}
        onStop={running ? stop : undefined}
        onSend={say}
      >
        <Button class="quiet" title="Change the model, effort or permission" onClick={() => configure(true)}>
          <span class="gist">
            {[status.model ?? "Default model", status.effort, PERMISSIONS[permissionOf(status)]]
              .filter(Boolean)
              .join(" · ")}
          </span>
        </Button>
        {status.plugins.plan?.active && <span class="badge accent">Plan mode</span>}
        {!!status.context_tokens && (
          <span class="hint context" title="Tokens in the model's context">
            {count(status.context_tokens)}
            {status.context_window && ` / ${count(status.context_window)}`}
          </span>
        )}
      </Composer>
      {configuring && <Settings status={status} onClose={() => configure(false)} />}
    </div>
  );
}

function Settings({ status, onClose }: { status: Status; onClose: () => void }) {
  const choices = useLoad(() => get<Choices>("/choices"), null).value;
  const [changes = {}, revise] = useDraft(status.id, "settings");
  const { model, base_url, effort } = status;
  const current: Record<string, string | undefined> = {
    model,
    base_url,
    effort,
    permission: permissionOf(status),
  };
  // The session's own endpoint stays, unless the new model is that of a provider.
  const maker = (name?: string) => /^[^/]+\//.exec(name?.trim() ?? "")?.[0];
  const provider = maker(changes.model) !== maker(model) && maker(changes.model);
  const moves = choices?.models.some((name) => maker(name) === provider);
  const chosen: typeof current = { ...current, ...(moves && { base_url: "" }), ...changes };
  const field = (name: string) => ({
    value: chosen[name],
    onChange: (value: string) => revise((old) => ({ ...old, [name]: value })),
  });
  const close = () => {
    revise(() => undefined);
    onClose();
  };
  const apply = async () => {
    const changed = Object.keys(current).filter((name) => chosen[name] !== current[name]);
    if (changed.includes("model")) changed.push("base_url");
    const body = Object.fromEntries(changed.map((name) => [name, chosen[name]?.trim() || null]));
    if (await attempt(() => send(sessionPath(status.id, "configure"), body))) close();
  };
  return (
    <Dialog title="Session settings" onClose={close}>
      <Suggest
        label="Model"
        options={choices?.models ?? []}
        placeholder="provider/name"
        {...field("model")}
      />
      <Suggest label="Endpoint" options={[]} placeholder="That of the provider" {...field("base_url")} />
      <Suggest label="Effort" options={EFFORTS} placeholder="The model's default" {...field("effort")} />
      <Select label="Permission" options={PERMISSIONS} {...field("permission")} />
      <div class="buttons">
        <Button class="primary" onClick={apply}>
          Apply from the next step
        </Button>
      </div>
    </Dialog>
  );
}
