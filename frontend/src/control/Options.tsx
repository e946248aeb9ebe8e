export type Option<T> = { value: T; label: string; hint: string; disabled?: boolean };

type Props<T> = { label: string; options: Option<T>[]; value: T; onChange: (value: T) => void };

export function Options<T extends string>({ label, options, value, onChange }: Props<T>) {
  return (
    <fieldset class="options" aria-label={label}>
      {options.map((option) => (
        <label key={option.value} class="option">
          <input
            type="radio"
            name={label}
            checked={option.value === value}
            disabled={option.disabled}
            onChange={() => onChange(option.value)}
          />
          <span class="stacked">
            {option.label}
            <span class="hint plain">{option.hint}</span>
          </span>
        </label>
      ))}
    </fieldset>
  );
}
