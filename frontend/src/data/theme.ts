import { Store } from "./store";

const NEXT = { system: "light", light: "dark", dark: "system" } as const;
type Theme = keyof typeof NEXT;

const saved = localStorage.getItem("theme");
export const theme = new Store<Theme>(saved === "light" || saved === "dark" ? saved : "system");
document.documentElement.dataset.theme = theme.value;

export function nextTheme() {
  theme.set(NEXT[theme.value]);
  localStorage.setItem("theme", theme.value);
  document.documentElement.dataset.theme = theme.value;
}
