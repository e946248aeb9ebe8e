import { useLayoutEffect, useState } from "preact/hooks";
import { Composer } from "../control/Composer";
import { useDraft, useDraftsLoaded } from "../control/drafts";
import { DEFAULT_PERMISSION, EFFORTS, PERMISSIONS, Select, Suggest } from "../control/Pickers";
import { AS_TEXT, commandIn } from "../control/slash";
import { get, send } from "../data/api";
import { useLoad } from "../data/load";
import { go, linkTo } from "../data/route";
import { refreshSessions } from "../data/sessions";
import type { Choices, Draft } from "../data/types";
import { type LoggedIn, ModelSetup } from "./ModelSetup";
import { MenuButton } from "./Sidebar";

export function NewSession({ cwd }: { cwd?: string }) {
  const [login, setLogin] = useState<LoggedIn>();
  const { value: choices, error } = useLoad(() => get<Choices>("/choices"), login);
  const loaded = useDraftsLoaded("");
  return (
    <main class="new-session">
      <header class="top">
        <MenuButton />
      </header>
      <div class="column">
        {choices?.needs_setup ? (
          <ModelSetup onDone={setLogin} />
        ) : (
          <>
            <h1>What shall we work on?</h1>
            <p class="hint">
              The agent goes on if you close this tab, and picks up where it was after a crash.
            </p>
            {login && <p class="hint">{[`${login.model} answers.`, ...login.notes].join(" ")}</p>}
            {error && <p class="banner plain">{error}</p>}
            {choices && loaded && <Form choices={choices} cwd={cwd} />}
          </>
        )}
      </div>
    </main>
  );
}

function Form({ choices, cwd }: { choices: Choices; cwd?: string }) {
  const [chosen = {}, revise] = useDraft("", "options");
  useLayoutEffect(() => void (cwd && revise((old) => ({ ...old, cwd }))), [cwd]);
  const [more, showMore] = useState(!!(chosen.base_url || chosen.effort || chosen.worktree));
  const open = choices.preset_is_open;
  const defaults = { permission: DEFAULT_PERMISSION, ...choices.defaults, ...(open && { preset: "" }) };
  const options = { ...defaults, ...chosen };
  const presets = Object.fromEntries(choices.presets.map((name) => [name, name]));
  const folders = useLoad(
    () => get<string[]>("/folders", { path: options.cwd ?? "" }),
    options.cwd,
    150,
  ).value;
  const field = (name: "cwd" | "model" | "base_url" | "effort" | "preset" | "permission") => ({
    value: options[name],
    onChange: (value: string) => revise((old) => ({ ...old, [name]: value })),
  });
  const start = async (message: Draft) => {
    if (await commandIn(message.text, []))
      throw new Error(`Commands work once the session has begun. ${AS_TEXT}`);
    const given = Object.entries(chosen).map(([name, value]) => [
      name,
      (typeof value === "string" ? value.trim() : value) || null,
    ]);
    // The id comes from the message's, so that sending it again starts no second session.
    const body = {
      id: message.id.slice(-10),
      message,
      options: { base_url: options.base_url, ...Object.fromEntries(given) },
    };
    const { id } = await send<{ id: string }>("/sessions", body);
    revise(() => undefined);
    refreshSessions();
    go(linkTo(id));
  };
  return (
    <>
      <Composer session="" placeholder="Describe the task" onSend={start} />
      <div class="pickers">
        <Suggest label="Folder" options={folders ?? []} {...field("cwd")} />
        <Suggest label="Model" options={choices.models} placeholder="provider/name" {...field("model")} />
        <Select
          label="Preset"
          options={open ? { "": "To suit the model", ...presets } : presets}
          {...field("preset")}
        />
        <Select label="Permission" options={PERMISSIONS} {...field("permission")} />
      </div>
      {choices.model_problem && !options.model && <pre class="banner setup">{choices.model_problem}</pre>}
      <details open={more} onToggle={(event) => showMore(event.currentTarget.open)}>
        <summary class="hint">More options</summary>
        <div class="pickers">
          <Suggest
            label="Endpoint"
            options={[]}
            placeholder="Any Chat Completions URL"
            {...field("base_url")}
          />
          <Suggest label="Effort" options={EFFORTS} placeholder="The model's default" {...field("effort")} />
        </div>
        <label class="option">
          <input
            type="checkbox"
            checked={options.worktree}
            onChange={(event) => revise((old) => ({ ...old, worktree: event.currentTarget.checked }))}
          />
          Work in a git worktree of its own
        </label>
      </details>
    </>
  );
}
