/** Where drafts are kept. The server has them for good, and the browser until the server does. */
import { ApiError, get, request, send, withQuery } from "../data/api";
import { base64 } from "./base64";

export type Kept = {
  session: string;
  writer: string;
  stamp: number;
  content: string;
  images: string[];
  /** The stamps of the drafts that this one took over, by writer. */
  replaces?: Record<string, number>;
};

/** Each load of the page writes under a name of its own, and holds a lock of that name while it lives. */
export const writer = `page-${crypto.randomUUID()}`;
navigator.locks.request(writer, () => new Promise(() => {}));

// After a reload, the lock of the page before may still be held for a moment.
addEventListener("pagehide", () => sessionStorage.setItem("left", writer));

export async function livingWriters() {
  const living = new Set((await navigator.locks.query()).held?.map((lock) => lock.name));
  living.delete(sessionStorage.getItem("left") ?? "");
  return living;
}

const UNSAVED = "unsaved ";
const unsavedKey = (draft: Kept) => `${UNSAVED}${draft.writer} ${draft.session}`;
const ownKey = (session: string) => `own ${session}`;

/** At once, so that the tab may close in the next moment. What does not fit here still goes to the server. */
export function note(draft: Kept) {
  const places = [
    [localStorage, unsavedKey(draft)],
    [sessionStorage, ownKey(draft.session)],
  ] as const;
  for (const [storage, key] of places) {
    try {
      storage.setItem(key, JSON.stringify(draft));
    } catch {
      storage.removeItem(key);
    }
  }
}

/** What this tab held before it was reloaded. */
export const ownDraft = (session: string): Kept | null =>
  JSON.parse(sessionStorage.getItem(ownKey(session)) ?? "null");

export const forgetOwnDraft = (session: string) => sessionStorage.removeItem(ownKey(session));

export async function save(draft: Kept) {
  const { session } = draft;
  try {
    const { missing } = await send<{ missing: string[] }>("/drafts", draft, "PUT");
    for (const name of missing) {
      const image = await localImage(name);
      if (image) await send("/drafts/image", { session, name, data: await base64(image) }, "PUT");
    }
  } catch (error) {
    if (!(error instanceof ApiError && error.code === "UNKNOWN_SESSION")) throw error;
    forgetOwnDraft(session);
  }
  await Promise.all(draft.images.map(uncache));
  const noted: Kept | null = JSON.parse(localStorage.getItem(unsavedKey(draft)) ?? "null");
  if (noted?.stamp === draft.stamp) localStorage.removeItem(unsavedKey(draft));
}

/** The newest first. What closed tabs could not hand to the server goes there first. */
export async function listDrafts(session: string): Promise<Kept[]> {
  await navigator.locks.request("unsaved drafts", async () => {
    const living = await livingWriters();
    const noted = Object.entries(localStorage).filter(([key]) => key.startsWith(UNSAVED));
    for (const draft of noted.map(([, json]): Kept => JSON.parse(json))) {
      if (!living.has(draft.writer)) await save(draft);
    }
  });
  return get<Kept[]>("/drafts", { session });
}

const images = new Map<string, Blob>();
const cache = () => caches.open("unsaved images");
const uncache = async (name: string) => (await cache()).delete(`/${name}`);
const localImage = async (name: string) =>
  images.get(name) ?? (await (await cache()).match(`/${name}`))?.blob();

/** Returns the name by which a draft refers to it. */
export async function holdImage(data: ArrayBuffer) {
  const [name, image] = [crypto.randomUUID(), new Blob([data])];
  images.set(name, image);
  await (await cache()).put(`/${name}`, new Response(image)).catch(() => {});
  return name;
}

export function releaseImage(name: string) {
  images.delete(name);
  uncache(name);
}

export async function loadImage(session: string, name: string): Promise<Blob> {
  const image =
    (await localImage(name)) ?? (await (await request(withQuery("/drafts/image", { session, name }))).blob());
  images.set(name, image);
  return image;
}
