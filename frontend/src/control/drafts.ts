/** Each tab has its own drafts. They outlast the tab, and go to the next one that opens their session. */
import { useEffect } from "preact/hooks";
import { ApiError, request } from "../data/api";
import { pause } from "../data/connection";
import { Store, useStore } from "../data/store";
import type { Message } from "../data/types";
import { tell } from "../parts/Toasts";
import {
  forgetOwnDraft,
  holdImage,
  type Kept,
  listDrafts,
  livingWriters,
  note,
  ownDraft,
  releaseImage,
  save,
  writer,
} from "./keeping";
import { imagesIn, joined, merged, pruned, type Typed, type Unsent, withoutSecrets } from "./unsent";

const GATHER_MS = 200;
const RETRY_MS = 2000;

export class Drafts {
  readonly unsent = new Store<Unsent>({});
  /** Those of other tabs, open or closed. */
  readonly others = new Store<Kept[]>([]);
  readonly loaded = new Store(false);
  private loading?: Promise<void>;
  private replaces: Record<string, number> = {};
  private latest?: Kept;
  private saving = false;

  constructor(readonly session: string) {}

  change(revise: (old: Unsent) => Unsent) {
    const old = this.unsent.value;
    const unsent = pruned({ ...old, ...revise(old) });
    const images = imagesIn(unsent);
    for (const name of imagesIn(old)) if (!images.includes(name)) releaseImage(name);
    const content = Object.keys(unsent).length ? JSON.stringify(withoutSecrets(unsent)) : "";
    const stamp = Math.max(Date.now(), (this.latest?.stamp ?? 0) + 1);
    this.latest = { session: this.session, writer, stamp, content, images, replaces: this.replaces };
    note(this.latest);
    this.unsent.set(unsent);
    if (!this.saving) this.keepSaving();
  }

  /** Puts it in the message box, before what is there. */
  prepend(typed: Typed) {
    this.change(({ message }) => ({ message: joined(typed, message) }));
    requestAnimationFrame(() => document.getElementById("message")?.focus());
  }

  /** Once. What was typed meanwhile stays. */
  load() {
    this.loading ??= this.inherit();
    return this.loading;
  }

  async lookAround() {
    const all = await listDrafts(this.session);
    const isNew = (draft: Kept) =>
      draft.writer !== writer && draft.stamp > (this.replaces[draft.writer] ?? 0);
    this.others.set(all.filter(isNew));
  }

  /** With `move`, the server drops their copy. */
  take(draft: Kept, move = true) {
    if (move) this.replaces = { ...this.replaces, [draft.writer]: draft.stamp };
    this.others.set(this.others.value.filter((other) => other.writer !== draft.writer));
    this.change((ours) => merged(ours, JSON.parse(draft.content)));
  }

  /** The session was deleted. */
  forget() {
    if (this.latest)
      this.change((old) => Object.fromEntries(Object.keys(old).map((part) => [part, undefined])));
    forgetOwnDraft(this.session);
  }

  private async inherit() {
    const own = ownDraft(this.session);
    for (;;) {
      try {
        await this.lookAround();
        break;
      } catch (error) {
        if (!isPassing(error)) break;
        await pause(RETRY_MS);
      }
    }
    const living = await livingWriters();
    const orphan = this.others.value.find((draft) => !living.has(draft.writer));
    // A duplicated tab starts with a copy of the storage of one that is still open.
    if (own?.content) this.take(own, !living.has(own.writer));
    else if (orphan) this.take(orphan);
    this.loaded.set(true);
  }

  private async keepSaving() {
    this.saving = true;
    for (let saved: Kept | undefined; this.latest && this.latest !== saved; await pause(GATHER_MS)) {
      const draft: Kept = this.latest;
      try {
        await save(draft);
        saved = draft;
      } catch (error) {
        if (isPassing(error)) await pause(RETRY_MS);
        else {
          tell(`Only this browser has what you typed: ${(error as Error).message}.`, true);
          saved = draft;
        }
      }
    }
    this.saving = false;
  }
}

const isPassing = (error: unknown) =>
  error instanceof ApiError && ["OFFLINE", "BAD_TOKEN", "STORE_UNAVAILABLE"].includes(error.code);

const opened = new Map<string, Drafts>();

/** The session `""` is the one that has yet to be started. */
export function draftsOf(session: string) {
  const drafts = opened.get(session) ?? new Drafts(session);
  opened.set(session, drafts);
  return drafts;
}

/** False until the session's drafts have come. Its fields wait for that. */
export function useDraftsLoaded(session: string) {
  const drafts = draftsOf(session);
  useEffect(() => void drafts.load(), [drafts]);
  return useStore(drafts.loaded);
}

/** As `useState`, for one part of what is unsent. */
export function useDraft<Part extends keyof Unsent>(session: string, part: Part) {
  const drafts = draftsOf(session);
  const revise = (next: (old: Unsent[Part]) => Unsent[Part]) =>
    drafts.change((old) => ({ [part]: next(old[part]) }));
  return [useStore(drafts.unsent)[part], revise] as const;
}

export const without = <T>(all: Record<string, T> = {}, key: string) =>
  Object.fromEntries(Object.entries(all).filter(([each]) => each !== key));

/** The text comes first, so that it is there even if an image cannot be fetched. */
export async function giveBack(session: string, { content }: Message) {
  const drafts = draftsOf(session);
  drafts.prepend({
    text: content.map((block) => (block.type === "text" ? block.text : "")).join(""),
    images: [],
  });
  const images = content
    .filter((block) => block.type === "image")
    .map(async ({ blob, media_type: type }, index) => {
      const name = await holdImage(await (await request(`/blobs/${blob.digest}`)).arrayBuffer());
      return { name, label: `image ${index + 1}`, type };
    });
  drafts.prepend({ text: "", images: await Promise.all(images) });
}
