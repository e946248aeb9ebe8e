import { X } from "lucide-preact";
import { Store, useStore } from "../data/store";
import { IconButton } from "./Buttons";

type Toast = { text: string; failed: boolean };
const toast = new Store<Toast | undefined>(undefined);

export function tell(text: string, failed = false) {
  const shown = { text, failed };
  toast.set(shown);
  if (!failed) setTimeout(() => toast.value === shown && toast.set(undefined), 4000);
}

/** Shows the failure of an action, and says whether it worked. */
export async function attempt(action: () => Promise<unknown>): Promise<boolean> {
  try {
    await action();
    if (toast.value?.failed) toast.set(undefined);
    return true;
  } catch (error) {
    tell((error as Error).message, true);
    return false;
  }
}

export function Toasts() {
  const shown = useStore(toast);
  if (!shown) return null;
  return (
    <div class={shown.failed ? "toast failed" : "toast"} role="alert">
      <span>{shown.text}</span>
      <IconButton icon={X} label="Dismiss" onClick={() => toast.set(undefined)} />
    </div>
  );
}
