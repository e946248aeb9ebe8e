/** What a tab holds for a session and has not sent. */
import type { Options } from "../data/types";

export type Verb = "followup" | "steer";
export type Attachment = { name: string; label: string; type: string };
export type Typed = { text: string; images: Attachment[] };
/** Sent again unchanged, it keeps its id, and so cannot arrive twice. */
export type Outgoing = Typed & { id: string; verb: Verb; failed?: boolean };
export type Reply = { picked: string[]; own: string };
export type Comment = { place: string; quote: string; text: string };

export type Unsent = {
  message?: Typed;
  /** The message that came back into the box, and may have arrived all the same. */
  tried?: Outgoing;
  outbox?: Outgoing[];
  /** New texts for queued messages, by their ids. */
  edits?: Record<string, string>;
  /** By the ids of the question and of its field. */
  answers?: Record<string, Record<string, Reply>>;
  comments?: Comment[];
  commentsTried?: { id: string; text: string };
  options?: Options;
  settings?: Record<string, string>;
  fork?: { id: string; at?: number; draft?: string; place?: "worktree" | "shared" };
  /** Once `asked`, it may have been carried out with no answer. */
  rewind?: { to?: number; scope?: "both" | "conversation" | "files"; asked?: boolean };
};

export const NOTHING: Typed = { text: "", images: [] };

export const isBlank = (typed = NOTHING) => !typed.text.trim() && !typed.images.length;

export const joined = (first: Typed, second = NOTHING): Typed => ({
  text: [first.text, second.text].filter(Boolean).join("\n\n"),
  images: [...first.images, ...second.images],
});

export const imagesIn = ({ message = NOTHING, outbox = [] }: Unsent) =>
  [message, ...outbox].flatMap((typed) => typed.images.map((image) => image.name));

export const wordsOf = (replies: Record<string, Reply>) =>
  Object.values(replies)
    .map((reply) => reply.own)
    .filter(Boolean)
    .join("\n");

/** Something to know it by. Undefined if it holds only choices, and nothing that was written. */
export function gistOf(unsent: Unsent): string | undefined {
  const texts = [
    unsent.message?.text,
    ...(unsent.outbox ?? []).map(({ text }) => text),
    ...Object.values(unsent.edits ?? {}),
    ...Object.values(unsent.answers ?? {}).map(wordsOf),
    ...(unsent.comments ?? []).map(({ text }) => text),
  ];
  return (
    texts.find((text) => text?.trim())?.slice(0, 200) ?? (imagesIn(unsent).length ? "An image" : undefined)
  );
}

/** A message that failed returns to the box. If that is in use, it waits above it, so that it keeps its id. */
export function withFailed({ message, outbox = [] }: Unsent, failed: Outgoing): Unsent {
  const others = outbox.filter(({ id }) => id !== failed.id);
  if (!isBlank(message)) return { outbox: [...others, { ...failed, failed: true }] };
  return { outbox: others, message: { text: failed.text, images: failed.images }, tried: failed };
}

/** Adds what another page held. Whatever that was still sending counts as failed. */
export function merged(ours: Unsent, theirs: Unsent): Unsent {
  const written = (all: Comment[] = []) => all.filter(({ text }) => text);
  let all: Unsent = {
    ...theirs,
    ...ours,
    message: joined(theirs.message ?? NOTHING, ours.message),
    tried: isBlank(ours.message) ? theirs.tried : ours.tried,
    outbox: ours.outbox,
    edits: { ...theirs.edits, ...ours.edits },
    answers: { ...theirs.answers, ...ours.answers },
    comments: [...(ours.comments ?? [])],
  };
  // Of two texts for one field, theirs goes to the box.
  const displaced = [
    ...Object.entries(theirs.edits ?? {}).map(([id, text]) => id in (ours.edits ?? {}) && text),
    ...Object.entries(theirs.answers ?? {}).map(
      ([id, given]) => id in (ours.answers ?? {}) && wordsOf(given),
    ),
  ];
  for (const comment of written(theirs.comments)) {
    if (ours.comments?.some(({ place }) => place === comment.place)) displaced.push(comment.text);
    else all.comments?.push(comment);
  }
  for (const text of displaced) if (text) all.message = joined({ text, images: [] }, all.message);
  for (const outgoing of theirs.outbox ?? []) all = { ...all, ...withFailed(all, outgoing) };
  return all;
}

/** Without its empty parts. */
export function pruned(unsent: Unsent): Unsent {
  const { message, tried, ...rest } = unsent;
  const parts = Object.entries(rest).filter(
    ([part, value]) => value && (part === "rewind" || Object.keys(value).length),
  );
  const typing = message?.text || message?.images.length;
  return { ...Object.fromEntries(parts), ...(typing && { message, tried }) };
}

/** An endpoint's address may hold a password or a key, and is then not kept. */
export function withoutSecrets(unsent: Unsent): Unsent {
  const safe = <T extends { base_url?: string }>(form?: T) =>
    form && /[@?]/.test(form.base_url ?? "") ? { ...form, base_url: undefined } : form;
  return { ...unsent, options: safe(unsent.options), settings: safe(unsent.settings) };
}
