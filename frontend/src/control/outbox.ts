/** Sending what is in the message box. It stays a draft until the server has it. */
import type { Draft } from "../data/types";
import { attempt } from "../parts/Toasts";
import { base64 } from "./base64";
import type { Drafts } from "./drafts";
import { loadImage } from "./keeping";
import { isBlank, type Outgoing, type Verb, withFailed } from "./unsent";

/** It calls `release` if later messages need not wait for it. */
export type Deliver = (draft: Draft, verb: Verb, release: () => void) => Promise<unknown>;

/** It arrived and was carried out, with no success. Sent again, it is a new one. */
export class Refused extends Error {}

const queues = new WeakMap<Drafts, Promise<void>>();

export function submit(drafts: Drafts, verb: Verb, deliver: Deliver) {
  const { message, tried } = drafts.unsent.value;
  if (!message || isBlank(message)) return;
  const again =
    tried?.text === message.text && JSON.stringify(tried.images) === JSON.stringify(message.images);
  const outgoing = { ...message, verb, id: again ? tried.id : crypto.randomUUID() };
  drafts.change(({ outbox = [] }) => ({ message: undefined, outbox: [...outbox, outgoing] }));
  post(drafts, outgoing, deliver);
}

export function sendAgain(drafts: Drafts, outgoing: Outgoing, deliver: Deliver) {
  drafts.change(({ outbox }) => ({
    outbox: outbox?.map((each) => (each.id === outgoing.id ? { ...each, failed: false } : each)),
  }));
  post(drafts, outgoing, deliver);
}

/** Messages leave in order. */
function post(drafts: Drafts, outgoing: Outgoing, deliver: Deliver) {
  const { id, text, verb } = outgoing;
  const rest = (outbox: Outgoing[] = []) => outbox.filter((each) => each.id !== id);
  const carry = async (release: () => void) => {
    try {
      const images = outgoing.images.map(async ({ name }) => base64(await loadImage(drafts.session, name)));
      await deliver({ id, text, images: await Promise.all(images) }, verb, release);
      drafts.change(({ outbox }) => ({ outbox: rest(outbox) }));
    } catch (error) {
      const failed = error instanceof Refused ? { ...outgoing, id: crypto.randomUUID() } : outgoing;
      drafts.change((old) => withFailed({ ...old, outbox: rest(old.outbox) }, failed));
      throw error;
    }
  };
  const run = () => new Promise<void>((release) => attempt(() => carry(release)).then(() => release()));
  queues.set(drafts, (queues.get(drafts) ?? Promise.resolve()).then(run));
}
