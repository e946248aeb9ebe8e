import { useId } from "preact/hooks";

export const PERMISSIONS: Record<string, string> = {
  "read-only": "Read only",
  "workspace-write": "Write in the folder",
  "danger-full-access": "Full access, no sandbox",
};
export const DEFAULT_PERMISSION = "workspace-write";
export const EFFORTS = ["low", "medium", "high"];

type Props = { label: string; value?: string; onChange: (value: string) => void };

/** Free text, with suggestions. */
export function Suggest({
  label,
  value = "",
  onChange,
  options,
  placeholder,
}: Props & { options: string[]; placeholder?: string }) {
  const list = useId();
  return (
    <label class="picker">
      <span>{label}</span>
      <input
        class="field"
        list={list}
        value={value}
        placeholder={placeholder}
        spellcheck={false}
        autocomplete="off"
        onInput={(event) => onChange(event.currentTarget.value)}
      />
      <datalist id={list}>
        {options.map((option) => (
          <option key={option} value={option} />
        ))}
      </datalist>
    </label>
  );
}

export function Select({ label, value, onChange, options }: Props & { options: Record<string, string> }) {
  return (
    <label class="picker">
      <span>{label}</span>
      <select class="field" value={value} onChange={(event) => onChange(event.currentTarget.value)}>
        {Object.entries(options).map(([key, name]) => (
          <option key={key} value={key}>
            {name}
          </option>
        ))}
      </select>
    </label>
  );
}
