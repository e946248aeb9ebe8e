import { useState } from "preact/hooks";
import { get, send, sessionPath } from "../data/api";
import { useLoad } from "../data/load";
import type { Choices, Draft, Status } from "../data/types";
import { Button } from "../parts/Buttons";
import { Dialog } from "../parts/Dialog";
import { attempt } from "../parts/Toasts";
import { count } from "../text/format";
import { Composer, type Verb } from "./Composer";
import { DEFAULT_PERMISSION, EFFORTS, PERMISSIONS, Select, Suggest } from "./Pickers";
import { Queue } from "./Queue";
import { rewind } from "./Rewind";

/** The worker's ceiling may be below what the session asked for. */
const permissionOf = (status: Status) =>
  status.plugins.sandbox?.permission ?? status.permission ?? DEFAULT_PERMISSION;

/** The result shows in the conversation. */
export const runCommand = (id: string, name: string, args = "") =>
  send(sessionPath(id, "command"), { name, args });

export function Controls({ status }: { status: Status }) {
  const [configuring, configure] = useState(false);
  const running = status.phase === "running" || status.phase === "maintenance";
  const say = async (draft: Draft, verb: Verb) => {
    dispatchEvent(new Event("sent"));
    const [, name = "", args] = /^\/(\S+)\s*(.*)$/s.exec(draft.text.trim()) ?? [];
    const command = status.commands.find((known) => known.name === name.toLowerCase());
    if (!command) return send(sessionPath(status.id, verb), draft);
    if (draft.images.length) throw new Error(`/${command.name} takes no images.`);
    if (command.name === "rewind") return rewind(args ? Number(args) : undefined);
    // A command may take minutes, and must not hold up the messages after it.
    attempt(() => runCommand(status.id, command.name, args));
  };
  const stop = () => attempt(() => send(sessionPath(status.id, "cancel"), { keep_inbox: true }));
  return (
    <div class="controls column">
      <Queue status={status} />
      <Composer
        draftKey={status.id}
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
  const [changes, setChanges] = useState<Record<string, string>>({});
  const current = { model: status.model, effort: status.effort, permission: permissionOf(status) };
  const field = (name: keyof typeof current) => ({
    value: changes[name] ?? current[name],
    onChange: (value: string) => setChanges({ ...changes, [name]: value }),
  });
  const apply = async () => {
    const changed = Object.entries(changes).filter(([name, value]) => value !== current[name as "model"]);
    const body = Object.fromEntries(changed.map(([name, value]) => [name, value.trim() || null]));
    if (await attempt(() => send(sessionPath(status.id, "configure"), body))) onClose();
  };
  return (
    <Dialog title="Session settings" onClose={onClose}>
      <Suggest
        label="Model"
        options={choices?.models ?? []}
        placeholder="provider/name"
        {...field("model")}
      />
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
