import { useLayoutEffect } from "preact/hooks";

/** Safari ends a composition before the key that ended it arrives, and marks that key with 229. */
export const isComposing = (event: KeyboardEvent) => event.isComposing || event.keyCode === 229;

export const isSendKey = (event: KeyboardEvent) =>
  event.key === "Enter" && !event.shiftKey && !isComposing(event);

/** Esc closes a panel that lies over the page, and does nothing else. `close` says whether there was one. */
export function useEscape(close: () => boolean) {
  useLayoutEffect(() => {
    const listener = (event: KeyboardEvent) => {
      if (event.key !== "Escape" || isComposing(event) || document.querySelector("dialog[open]")) return;
      if (close()) event.stopImmediatePropagation();
    };
    addEventListener("keydown", listener, true);
    return () => removeEventListener("keydown", listener, true);
  });
}

/** Whether the style sheet has laid this panel over the page, as it does on a narrow screen. */
export function isDrawer(selector: string) {
  const panel = document.querySelector(selector);
  return !!panel && getComputedStyle(panel).position === "fixed";
}
