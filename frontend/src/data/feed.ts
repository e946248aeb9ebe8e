import type { EventSourceMessage } from "eventsource-parser";
import { ApiError, get, sessionPath } from "./api";
import { pause, readStream, untilVisible, withSlot } from "./connection";
import { SILENT, withFrame, withItem } from "./live";
import { Store } from "./store";
import type { Entry, Item, Status } from "./types";

const PAGE = 300;
const KEPT = 8 * PAGE;

export type Log = {
  /** An unbroken stretch of the log. */
  entries: Entry[];
  /** The stretch was opened at an old message, and stops short of the end. */
  detached?: boolean;
  status?: Status;
  /** Why the agent cannot go on, or why we cannot see it. */
  trouble?: string;
  missing?: boolean;
};

/** The items in order. One that ends something completes the item that began it, in that one's place. */
export function itemsOf(entries: Entry[]): Item[] {
  const items: Item[] = [];
  const begun = new Map<string | undefined, [number, Item]>();
  for (const item of entries.flatMap((entry) => entry.items)) {
    const [place = items.length, first] = (item.ended !== undefined && begun.get(item.key)) || [];
    if (first && !completed.has(item))
      completed.set(item, { ...first, ...item, seq: first.seq, time: first.time });
    items[place] = (first && completed.get(item)) || item;
    if (item.key && item.ended === undefined) begun.set(item.key, [place, item]);
    else begun.delete(item.key);
  }
  return items;
}

/** Keeps a row the same object, so that it is not drawn again. */
const completed = new WeakMap<Item, Item>();

/** Follows one session. It holds a window on the log, which can be moved and widened. */
export class Feed {
  readonly log = new Store<Log>({ entries: [] });
  readonly live = new Store(SILENT);
  private lastId?: string;
  private connection = new AbortController();
  private stopped = false;
  private paging = false;
  private seen = false;

  constructor(readonly id: string) {}

  /** Returns the function that stops it. A hidden tab gives its connection up. */
  start() {
    const release = () => document.hidden && this.connection.abort();
    document.addEventListener("visibilitychange", release);
    this.follow();
    return () => {
      document.removeEventListener("visibilitychange", release);
      this.stopped = true;
      this.connection.abort();
    };
  }

  async loadEarlier() {
    const first = this.log.value.entries[0];
    if (!first?.seq || this.paging) return;
    const start = Math.max(0, first.seq - PAGE);
    const page = await this.page(start, first.seq - start);
    const { entries } = this.log.value;
    if (entries[0] === first) this.change({ entries: [...page, ...entries] });
  }

  async loadLater() {
    const last = this.log.value.entries.at(-1);
    if (!last || this.paging) return;
    const page = await this.page(last.seq + 1, PAGE);
    const { entries } = this.log.value;
    if (entries.at(-1) !== last) return;
    this.change({ entries: [...entries, ...page] });
    if (page.length < PAGE) this.attach(String((page.at(-1) ?? last).seq));
  }

  async reveal(seq: number) {
    if (this.log.value.entries.some((entry) => entry.seq === seq)) return;
    const entries = await this.page(Math.max(0, seq - PAGE / 3), PAGE);
    if (!entries.length) return;
    this.change({ entries, detached: true });
    if (entries.length < PAGE) this.attach(String(entries.at(-1)?.seq));
  }

  jumpToEnd() {
    if (!this.log.value.detached) return;
    this.change({ entries: [] });
    this.attach(undefined);
  }

  /** Lets old entries go, so that a tab can stay open for days. */
  trim() {
    const { entries, detached } = this.log.value;
    if (!detached && entries.length > KEPT) this.change({ entries: entries.slice(-KEPT / 2) });
  }

  private attach(lastId: string | undefined) {
    this.lastId = lastId;
    this.change({ detached: false });
    this.connection.abort();
  }

  private async page(start: number, limit: number) {
    this.paging = true;
    try {
      return await get<Entry[]>(sessionPath(this.id, "items"), { start, limit });
    } finally {
      this.paging = false;
    }
  }

  private change(changes: Partial<Log>) {
    this.log.set({ ...this.log.value, ...changes });
  }

  private async follow() {
    for (await untilVisible(); !this.stopped; await untilVisible()) {
      this.connection = new AbortController();
      const { signal } = this.connection;
      await withSlot((follow) => this.read(follow, signal)).catch(
        (error) => signal.aborted || this.fail(error),
      );
      if (!signal.aborted) await pause(700);
    }
  }

  private fail(error: unknown) {
    const known = error instanceof ApiError && error.code !== "OFFLINE";
    if (known && error.code === "UNKNOWN_SESSION") {
      const trouble = this.seen ? "This session has been deleted." : error.message;
      // Nothing of it stays, since a new session may take its id.
      this.lastId = undefined;
      this.log.set({ entries: [], trouble, missing: true });
    } else {
      const trouble = known ? error.message : "Reconnecting to the server. Your agents go on working.";
      this.change({ trouble, missing: false });
    }
  }

  /** Entries count only once the status that follows them has come, so a cut connection repeats nothing. */
  private read(follow: boolean, signal: AbortSignal) {
    let pending: Entry[] = [];
    let keptBelow = Number.POSITIVE_INFINITY;
    let live = SILENT;
    let stalled: string | undefined;
    const take = ({ event: name, data: json, id }: EventSourceMessage) => {
      const data = JSON.parse(json);
      if (name === "items") pending.push(data);
      else if (name === "frame") live = withFrame(live, data);
      else if (name === "rewind") [keptBelow, live] = [data.seq, SILENT];
      else if (name === "failure") throw new ApiError(data.message, data.code);
      else if (name === "stalled") {
        stalled = data.reason && `Stalled: ${data.reason}.`;
        this.change({ trouble: stalled });
      } else if (name === "status") {
        live = pending.flatMap((entry) => entry.items).reduce(withItem, live);
        this.commit(pending, Math.min(keptBelow, pending[0]?.seq ?? keptBelow), data, stalled);
        [pending, keptBelow, this.lastId] = [[], Number.POSITIVE_INFINITY, id];
      }
    };
    const reading = { start: -PAGE, follow, lastId: this.lastId, signal };
    return readStream(sessionPath(this.id, "stream"), reading, (messages) => {
      if (signal.aborted) return;
      messages.forEach(take);
      if (!pending.length) this.live.set(live);
    });
  }

  private commit(fresh: Entry[], keptBelow: number, status: Status, trouble?: string) {
    const { entries, detached } = this.log.value;
    this.seen = true;
    const kept = entries.filter((entry) => entry.seq < keptBelow);
    this.change({ entries: detached ? kept : [...kept, ...fresh], status, trouble, missing: false });
  }
}
