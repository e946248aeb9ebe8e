import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { get } from "../data/api";
import { useLoad } from "../data/load";
import { Button } from "../parts/Buttons";
import { type Field, type Item, isEdited, SettingForm, useWithRemoved } from "./SettingForm";
import { MenuButton } from "./Sidebar";

type Overview = {
  folder: string;
  items: Record<string, Item[] | undefined>;
  problems: Record<string, string | undefined>;
  profiles: Record<string, string>;
};
type Kind = { title: string; one: string; hint: string; fields: Field[]; blank: Record<string, string> };

const named = (names: string[]) => Object.fromEntries(names.map((name) => [name, name]));

const KINDS: Record<string, Kind> = {
  providers: {
    title: "Providers",
    one: "a provider",
    hint: "A change is tried with one request, and saved if the model answers. A key is never shown again.",
    fields: [
      { name: "base_url", label: "Address", placeholder: "http://127.0.0.1:8080/v1", secret: true },
      {
        name: "protocol",
        label: "Protocol",
        options: named(["chat-completions", "responses", "anthropic", "ollama"]),
      },
      { name: "model", label: "Its default model" },
      { name: "key", label: "New API key", password: true, secret: true },
    ],
    blank: { protocol: "chat-completions" },
  },
  presets: {
    title: "Presets",
    one: "a preset",
    hint: "A preset is a session's list of plugins. To change a shipped one, add one that extends it.",
    fields: [{ name: "text", label: "TOML", rows: 10 }],
    blank: {
      text: 'description = "Works without the web."\nextends = "standard"\n\n[[patch]]\nid = "web"\ndisabled = true\n',
    },
  },
  servers: {
    title: "MCP servers",
    one: "a server",
    hint: "Give a command or a URL. A command runs outside the sandbox, with your rights. Leave •••• to keep a hidden value.",
    fields: [
      { name: "command", label: "Command", placeholder: "uvx mcp-server-git", secret: true },
      { name: "env", label: "Its variables", placeholder: "NAME=value", rows: 2, secret: true },
      { name: "url", label: "URL", placeholder: "https://", secret: true },
      { name: "headers", label: "Its headers", placeholder: "Name: value", rows: 2, secret: true },
      { name: "state", label: "State", options: { on: "On", off: "Off" } },
    ],
    blank: { state: "on" },
  },
};

export function Settings() {
  const [loads, setLoads] = useState(0);
  const [last, setLast] = useState<Overview>();
  const load = async () => setLast(await get<Overview>("/settings"));
  const { error } = useLoad(load, loads);
  return (
    <main>
      <header class="top">
        <MenuButton />
        <h1>Settings</h1>
      </header>
      <div class="scroller">
        <div class="column settings">
          {error && (
            <div class="buttons">
              <p class="banner">{error}</p>
              <Button onClick={() => setLoads(loads + 1)}>Retry</Button>
            </div>
          )}
          {last && <Defaults overview={last} reload={load} />}
          {last &&
            Object.keys(KINDS).map((kind) => (
              <Section key={kind} kind={kind} overview={last} reload={load} />
            ))}
        </div>
      </div>
    </main>
  );
}

type Props = { overview: Overview; reload: () => Promise<void> };

function Defaults({ overview: { items, profiles, folder }, reload }: Props) {
  const [notes, setNotes] = useState("");
  const described = Object.entries(profiles).map(([name, about]) => [
    name,
    about ? `${name}: ${about}` : name,
  ]);
  const presets = named(items.presets?.map((preset) => preset.name) ?? []);
  const fields: Field[] = [
    { name: "model", label: "Model", placeholder: "provider/name" },
    { name: "preset", label: "Preset", options: { "": "To suit the model", ...presets } },
    { name: "profile", label: "Profile", options: { "": "None", ...Object.fromEntries(described) } },
  ];
  return (
    <section aria-label="Defaults">
      <h2>Defaults</h2>
      <p class="hint plain">For a new session that names none. Your settings are files in {folder}.</p>
      <SettingForm
        kind="defaults"
        item={items.defaults?.[0]}
        fields={fields}
        reload={reload}
        tell={setNotes}
      />
      <Notes text={notes} />
    </section>
  );
}

function Section({ kind, overview, reload }: Props & { kind: string }) {
  const { title, one, hint, fields, blank } = KINDS[kind] as Kind;
  const [notes, setNotes] = useState("");
  const items = useWithRemoved(kind, overview.items[kind]);
  const row = (item?: Item) => {
    const summary = (
      <>
        <b>{item?.name ?? `Add ${one}`}</b>
        <span class={item?.problem ? "gist failed" : "gist"}>{item?.problem ?? item?.summary}</span>
      </>
    );
    if (item && !item.values && !item.removable) return <div class="setting fixed">{summary}</div>;
    return (
      <Row key={item?.name ?? ""} summary={summary} begun={isEdited(kind, item)}>
        <SettingForm {...{ kind, item, fields, blank, reload }} tell={setNotes} />
      </Row>
    );
  };
  return (
    <section aria-label={title}>
      <h2>{title}</h2>
      <p class="hint">{hint}</p>
      {overview.problems[kind] ? (
        <p class="banner">{overview.problems[kind]}</p>
      ) : (
        <div class="setting-list">
          {items.map(row)}
          {row()}
        </div>
      )}
      <Notes text={notes} />
    </section>
  );
}

function Row(props: { summary: ComponentChildren; begun: boolean; children: ComponentChildren }) {
  const [open, setOpen] = useState(props.begun);
  return (
    <details class="setting" open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{props.summary}</summary>
      {open && props.children}
    </details>
  );
}

const Notes = ({ text }: { text: string }) => (
  <p class="saved plain" role="status">
    {text}
  </p>
);
