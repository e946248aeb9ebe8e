import { Check, Copy, type LucideIcon } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";

type Pressable = { onClick: () => unknown; class?: string; disabled?: boolean };

/** Ignores clicks until the last one's work is done, so that a double click forks or undoes once. */
function usePress(onClick: () => unknown) {
  const [busy, setBusy] = useState(false);
  const press = async () => {
    if (busy) return;
    setBusy(true);
    await Promise.resolve(onClick()).finally(() => setBusy(false));
  };
  return { onClick: press, "aria-busy": busy };
}

export function Button(props: Pressable & { children: ComponentChildren; title?: string }) {
  return (
    <button type="button" {...props} class={`button ${props.class ?? ""}`} {...usePress(props.onClick)} />
  );
}

export function IconButton({ icon: Icon, label, ...props }: Pressable & { icon: LucideIcon; label: string }) {
  const press = usePress(props.onClick);
  return (
    <button
      type="button"
      {...props}
      class={`icon-button ${props.class ?? ""}`}
      title={label}
      aria-label={label}
      {...press}
    >
      <Icon />
    </button>
  );
}

export function CopyButton({ text }: { text: string }) {
  const [copied, setCopied] = useState(false);
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  };
  return <IconButton icon={copied ? Check : Copy} label="Copy" class="copy" onClick={copy} />;
}
