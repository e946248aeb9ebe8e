import { createParser, type EventSourceMessage } from "eventsource-parser";
import { request, withQuery } from "./api";

/** Of the six connections that a browser allows an origin, this many may be held open. */
const SLOTS = 4;

/** Runs `use` with whether this tab got one of the slots, which all tabs share. */
export function withSlot(use: (granted: boolean) => Promise<void>, slot = 0): Promise<void> {
  if (slot === SLOTS) return use(false);
  return navigator.locks.request(`stream-${slot}`, { ifAvailable: true }, (lock) =>
    lock ? use(true) : withSlot(use, slot + 1),
  );
}

export const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

export async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

type Reading = { start: number; follow: boolean; lastId?: string; signal: AbortSignal };

/** Reads server-sent events with fetch, since EventSource cannot send the token in a header. */
export async function readStream(
  path: string,
  { start, follow, lastId, signal }: Reading,
  take: (messages: EventSourceMessage[]) => void,
) {
  const headers: HeadersInit = lastId ? { "Last-Event-ID": lastId } : {};
  const { body } = await request(withQuery(path, { start, follow, items: true }), { headers, signal });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  const batch: EventSourceMessage[] = [];
  const parser = createParser({ onEvent: (message) => batch.push(message) });
  for (let part = await reader?.read(); part && !part.done; part = await reader?.read()) {
    parser.feed(part.value);
    take(batch.splice(0));
  }
}
