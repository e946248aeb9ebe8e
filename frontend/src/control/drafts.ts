/** What is typed but not sent outlasts a reload, for each session of each tab. */
const MAX_CHARS = 500_000;

export const loadDraft = (key: string) => sessionStorage.getItem(`draft ${key}`) ?? "";

export function saveDraft(key: string, text: string) {
  if (text && text.length <= MAX_CHARS) sessionStorage.setItem(`draft ${key}`, text);
  else sessionStorage.removeItem(`draft ${key}`);
}

/** Safari ends a composition before the key that ended it arrives, and marks that key with 229. */
export const isComposing = (event: KeyboardEvent) => event.isComposing || event.keyCode === 229;

export const isSendKey = (event: KeyboardEvent) =>
  event.key === "Enter" && !event.shiftKey && !isComposing(event);
