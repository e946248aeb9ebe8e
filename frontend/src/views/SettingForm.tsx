import { useState } from "preact/hooks";
import { Select } from "../control/Pickers";
import { ApiError, send } from "../data/api";
import { Store, useStore } from "../data/store";
import { Button } from "../parts/Buttons";

type Values = Record<string, string>;
export type Item = {
  name: string;
  /** None if it was removed elsewhere while it was being edited here. */
  version?: string;
  summary: string;
  values?: Values;
  removable: boolean;
  has_key: boolean;
  problem?: string;
};
export type Field = {
  name: string;
  label: string;
  placeholder?: string;
  options?: Values;
  rows?: number;
  password?: boolean;
  /** What is typed there may hold a credential, so it is kept only in memory. */
  secret?: boolean;
};
/** The changed fields, with the version and the values from which the first change began. */
type Edit = { version?: string; base: Values; typed: Values; storable: Values };

const STORAGE = "settings";
const edits = new Store<Record<string, Edit | undefined>>(
  JSON.parse(sessionStorage.getItem(STORAGE) ?? "{}"),
);
edits.subscribe((all) => {
  const kept = Object.entries(all).map(([key, edit]) => [key, edit && { ...edit, typed: edit.storable }]);
  sessionStorage.setItem(STORAGE, JSON.stringify(Object.fromEntries(kept)));
});
addEventListener("beforeunload", (event) => {
  const unstored = (edit?: Edit) => edit && Object.keys(edit.typed).some((name) => !(name in edit.storable));
  if (Object.values(edits.value).some(unstored)) event.preventDefault();
});

const keyOf = (kind: string, item?: Item) => `${kind}/${item?.name ?? ""}`;
export const isEdited = (kind: string, item?: Item) => !!edits.value[keyOf(kind, item)];

/** What was typed for an item stays in view when the item goes. */
export function useWithRemoved(kind: string, items: Item[] = []): Item[] {
  const removed = Object.entries(useStore(edits)).flatMap(([key, edit]) => {
    const name = key.startsWith(`${kind}/`) && key.slice(kind.length + 1);
    if (!name || !edit || items.some((item) => item.name === name)) return [];
    return { name, summary: "Removed elsewhere", values: edit.base, removable: false, has_key: false };
  });
  return [...items, ...removed];
}

const NAME: Field = { name: "name", label: "Name" };

type Props = {
  kind: string;
  /** None for a new one, which starts from `blank`. */
  item?: Item;
  fields: Field[];
  blank?: Values;
  reload: () => Promise<void>;
  tell: (notes: string) => void;
};

export function SettingForm({ kind, item, fields, blank = {}, reload, tell }: Props) {
  const key = keyOf(kind, item);
  const edit = useStore(edits)[key];
  const [problem, setProblem] = useState<Error>();
  const [busy, setBusy] = useState(false);
  const saved = item ? (item.values ?? {}) : blank;
  const keep = (next?: Edit) => edits.set({ ...edits.value, [key]: next });
  const outdated = !!edit && edit.version !== item?.version;

  const type = (field: Field, value: string) => {
    const old = edits.value[key] ?? { version: item?.version, base: saved, typed: {}, storable: {} };
    const { [field.name]: _, ...others } = old.typed;
    const typed = value === (saved[field.name] ?? "") ? others : { ...others, [field.name]: value };
    const isPlain = ([name]: [string, string]) => !fields.some((each) => each.name === name && each.secret);
    const storable = Object.fromEntries(Object.entries(typed).filter(isPlain));
    keep(Object.keys(typed).length ? { ...old, typed, storable } : undefined);
  };
  const act = async (method: string, name: string, body: object, suffix = "") => {
    if (busy) return;
    setBusy(true);
    setProblem(undefined);
    tell("");
    try {
      const path = `/settings/${kind}/${encodeURIComponent(name)}${suffix}`;
      const { notes } = await send<{ notes: string[] }>(path, body, method);
      await reload().catch(() => notes.push("Reload the page to see it."));
      if (!suffix) keep(undefined);
      tell(notes.join(" "));
    } catch (error) {
      if (error instanceof ApiError && error.code === "CHANGED") await reload().catch(() => {});
      setProblem(error as Error);
    }
    setBusy(false);
  };
  const save = (event: Event) => {
    event.preventDefault();
    if (!edit) return;
    const { name = "", ...typed } = edit.typed;
    // Once the form shows the other change, saving is a choice to replace it.
    if (item?.version) act("PUT", item.name, { version: item.version, values: typed });
    else act("PUT", item?.name ?? name.trim(), { values: { ...saved, ...typed } });
  };
  const remove = (what: string, suffix = "") =>
    item && confirm(`Delete ${what}?`) && act("DELETE", item.name, { version: item.version }, suffix);

  return (
    <form class="setting-form" onSubmit={save}>
      <fieldset disabled={busy}>
        {(item ? (item.values ? fields : []) : [NAME, ...fields]).map((field) => {
          const [now, typed] = [saved[field.name] ?? "", edit?.typed[field.name]];
          const clashes = outdated && typed !== undefined && now !== (edit?.base[field.name] ?? "");
          return (
            <div key={field.name}>
              <Input field={field} value={typed ?? now} onChange={(value) => type(field, value)} />
              {clashes && <p class="banner">{`The file now has:\n${now}`}</p>}
            </div>
          );
        })}
      </fieldset>
      {problem && (
        <p class="banner" role="alert">
          {problem.message}
        </p>
      )}
      <div class="buttons">
        <button type="submit" class="button primary" disabled={!edit} aria-busy={busy}>
          {busy ? "Checking…" : outdated ? "Save mine anyway" : "Save"}
        </button>
        {edit && (
          <Button
            onClick={() => {
              keep(undefined);
              setProblem(undefined);
            }}
          >
            Discard
          </Button>
        )}
        {item?.has_key && (
          <Button onClick={() => remove(`the key of ${item.name}`, "/key")}>Delete key</Button>
        )}
        {item?.removable && <Button onClick={() => remove(item.name)}>Delete</Button>}
      </div>
    </form>
  );
}

function Input({
  field,
  value,
  onChange,
}: {
  field: Field;
  value: string;
  onChange: (value: string) => void;
}) {
  const { label, options, placeholder, rows } = field;
  if (options)
    return (
      <Select
        {...{ label, value, onChange }}
        options={value in options ? options : { ...options, [value]: value }}
      />
    );
  const shared = {
    class: "field",
    value,
    placeholder,
    spellcheck: false,
    onInput: (event: { currentTarget: { value: string } }) => onChange(event.currentTarget.value),
  };
  return (
    // biome-ignore lint/a11y/noLabelWithoutControl: each branch is a control
    <label class="picker">
      <span>{label}</span>
      {rows ? (
        <textarea {...shared} rows={rows} />
      ) : field.password ? (
        <input {...shared} type="password" autocomplete="off" />
      ) : (
        <input {...shared} required={field === NAME} autocomplete="off" />
      )}
    </label>
  );
}
