import { get } from "../data/api";

/**
 * The command that a text calls, known or not. A text that starts with a space is a message, and so is
 * one that starts with a path, such as `/etc/hosts` or `/tmp`.
 */
export async function commandIn(text: string, known: string[]) {
  const [, word = "", args = ""] = /^\/(\S+)\s*(.*)$/s.exec(text.trimEnd()) ?? [];
  const name = word.toLowerCase();
  if (known.includes(name)) return { name, args };
  if (!/^[\w-]+(:[\w-]+)*$/.test(word)) return undefined;
  const folders = await get<string[]>("/folders", { path: `/${word}` });
  return folders.includes(`/${word}`) ? undefined : { name, args };
}

export const AS_TEXT = "To send it as text, put a space first.";
