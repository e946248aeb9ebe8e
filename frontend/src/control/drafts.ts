import { request } from "../data/api";
import { Store } from "../data/store";
import type { Message } from "../data/types";

/** What is typed but not sent outlasts a reload, for each session of each tab. */
const MAX_CHARS = 500_000;

export const loadDraft = (key: string) => sessionStorage.getItem(`draft ${key}`) ?? "";

export function saveDraft(key: string, text: string) {
  if (text && text.length <= MAX_CHARS) sessionStorage.setItem(`draft ${key}`, text);
  else sessionStorage.removeItem(`draft ${key}`);
}

/** The last message that was given back, for the message box with this key. */
export const returned = new Store<{ key: string; text: string; images: File[] } | undefined>(undefined);

export async function giveBack(key: string, { content }: Message) {
  const text = content.map((block) => (block.type === "text" ? block.text : "")).join("");
  const images = content
    .filter((block) => block.type === "image")
    .map(async ({ blob, media_type: type }, index) => {
      const data = await (await request(`/blobs/${blob.digest}`)).arrayBuffer();
      return new File([data], `image ${index + 1}`, { type });
    });
  returned.set({ key, text, images: await Promise.all(images) });
}

/** Safari ends a composition before the key that ended it arrives, and marks that key with 229. */
export const isComposing = (event: KeyboardEvent) => event.isComposing || event.keyCode === 229;

export const isSendKey = (event: KeyboardEvent) =>
  event.key === "Enter" && !event.shiftKey && !isComposing(event);
