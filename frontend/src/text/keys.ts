/** What a terminal sends for the keys that give no text. */
const PLAIN: Record<string, string> = { Enter: "\r", Tab: "\t", Escape: "\x1b", Backspace: "\x7f" };
const LETTERED: Record<string, string> = {
  ArrowUp: "A",
  ArrowDown: "B",
  ArrowRight: "C",
  ArrowLeft: "D",
  Home: "H",
  End: "F",
};
const NUMBERED: Record<string, number> = { Delete: 3, PageUp: 5, PageDown: 6 };
const FUNCTIONS = ["OP", "OQ", "OR", "OS", "[15~", "[17~", "[18~", "[19~", "[20~", "[21~", "[23~", "[24~"];

/** Undefined for a key that is the browser's: text, a paste, or Shift-Tab, which leaves the terminal. */
export function sequenceOf(event: KeyboardEvent): string | undefined {
  const { key, ctrlKey, altKey, shiftKey } = event;
  if (event.isComposing || event.metaKey || (key === "Tab" && shiftKey)) return undefined;
  const held = 1 + Number(shiftKey) + 2 * Number(altKey) + 4 * Number(ctrlKey);
  const numbered = FUNCTIONS[Number(/^F(\d+)$/.exec(key)?.[1]) - 1];
  if (numbered) return `\x1b${numbered}`;
  if (LETTERED[key]) return `\x1b[${held > 1 ? `1;${held}` : ""}${LETTERED[key]}`;
  if (NUMBERED[key]) return `\x1b[${NUMBERED[key]}~`;
  if (PLAIN[key]) return (altKey ? "\x1b" : "") + PLAIN[key];
  const control = ctrlKey && !altKey && !shiftKey && /^[ a-uw-z[\\\]]$/i.test(key);
  return control ? String.fromCharCode(key.charCodeAt(0) & 31) : undefined;
}
