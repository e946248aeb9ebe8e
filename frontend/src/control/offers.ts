import type { Listed } from "../data/sessions";
import type { CommandInfo } from "../data/types";
import { hasEvery, wordsOf } from "../text/finding";

const MAX_SESSIONS = 8;
const MENTION = /(?<![^\s([{])@session:([^\s"]*)$/;
const PLAIN_ID = /^[\w./:+=~-]*[\w=]$/;

/** One way to complete a message. `text` is the whole message as it would then be. */
export type Offer = { label: string; help: string; text: string };

/** The commands that a text could be the start of, or the sessions for a mention at its end. */
export function offersFor(text: string, commands: CommandInfo[], sessions: Listed[]): Offer[] {
  if (/^\/\S*$/.test(text))
    return commands
      .filter(({ name }) => name.startsWith(text.slice(1).toLowerCase()))
      .map(({ name, help }) => ({ label: `/${name}`, help, text: `/${name} ` }));
  const [mention, typed = ""] = MENTION.exec(text.slice(-500)) ?? [];
  if (!mention) return [];
  const words = wordsOf(typed);
  return sessions
    .filter(({ id, title }) => hasEvery(`${id} ${title}`, words))
    .sort((a, b) => Number(b.id === typed) - Number(a.id === typed))
    .slice(0, MAX_SESSIONS)
    .map(({ id, title, folder }) => {
      const label = `@session:${PLAIN_ID.test(id) ? id : `"${id}"`}`;
      const help = [title, folder].filter(Boolean).join(" · ");
      return { label, help, text: `${text.slice(0, -mention.length)}${label} ` };
    });
}
