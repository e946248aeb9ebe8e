import type { EventSourceMessage } from "eventsource-parser";
import { ApiError, get, sessionPath } from "./api";
import { pause, readStream, untilVisible, withSlot } from "./connection";
import { SILENT, withEvent, withFrame } from "./live";
import { Store } from "./store";
import { unified } from "./transcript";
import type { LogEvent, Status } from "./types";

const PAGE = 300;
const KEPT = 8 * PAGE;

export type Log = {
  /** An unbroken stretch of the log. */
  events: LogEvent[];
  /** The stretch was opened at an old message, and stops short of the end. */
  detached?: boolean;
  status?: Status;
  /** Why the agent cannot go on, or why we cannot see it. */
  trouble?: string;
  missing?: boolean;
};

/** Follows one session. It holds a window on the log, which can be moved and widened. */
export class Feed {
  readonly log = new Store<Log>({ events: [] });
  readonly live = new Store(SILENT);
  private lastId?: string;
  private connection = new AbortController();
  private stopped = false;
  private paging = false;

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
    const first = this.log.value.events[0];
    if (!first?.seq || this.paging) return;
    const start = Math.max(0, first.seq - PAGE);
    const page = await this.page(start, first.seq - start);
    const { events } = this.log.value;
    if (events[0] === first) this.change({ events: [...page, ...events] });
  }

  async loadLater() {
    const last = this.log.value.events.at(-1);
    if (!last || this.paging) return;
    const page = await this.page(last.seq + 1, PAGE);
    const { events } = this.log.value;
    if (events.at(-1) !== last) return;
    this.change({ events: [...events, ...page] });
    if (page.length < PAGE) this.attach(String((page.at(-1) ?? last).seq));
  }

  async reveal(seq: number) {
    if (this.log.value.events.some((event) => event.seq === seq)) return;
    const events = await this.page(Math.max(0, seq - PAGE / 3), PAGE);
    if (!events.length) return;
    this.change({ events, detached: true });
    if (events.length < PAGE) this.attach(String(events.at(-1)?.seq));
  }

  jumpToEnd() {
    if (!this.log.value.detached) return;
    this.change({ events: [] });
    this.attach(undefined);
  }

  /** Lets old events go, so that a tab can stay open for days. */
  trim() {
    const { events, detached } = this.log.value;
    if (!detached && events.length > KEPT) this.change({ events: events.slice(-KEPT / 2) });
  }

  private attach(lastId: string | undefined) {
    this.lastId = lastId;
    this.change({ detached: false });
    this.connection.abort();
  }

  private async page(start: number, limit: number) {
    this.paging = true;
    try {
      return (await get<LogEvent[]>(sessionPath(this.id, "events"), { start, limit })).map(unified);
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
    this.change({
      trouble: known ? error.message : "Reconnecting to the server. Your agents go on working.",
      missing: known && error.code === "UNKNOWN_SESSION",
    });
  }

  /** Events count only once the status that follows them has come, so a cut connection repeats nothing. */
  private read(follow: boolean, signal: AbortSignal) {
    let pending: LogEvent[] = [];
    let keptBelow = Number.POSITIVE_INFINITY;
    let live = SILENT;
    let stalled: string | undefined;
    const take = ({ event: name, data: json, id }: EventSourceMessage) => {
      const data = JSON.parse(json);
      if (name === "event") pending.push(unified(data));
      else if (name === "frame") live = withFrame(live, data);
      else if (name === "rewind") [keptBelow, live] = [data.seq, SILENT];
      else if (name === "failure") throw new ApiError(data.message, data.code);
      else if (name === "stalled") {
        stalled = data.reason && `Stalled: ${data.reason}.`;
        this.change({ trouble: stalled });
      } else if (name === "status") {
        live = pending.reduce(withEvent, live);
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

  private commit(fresh: LogEvent[], keptBelow: number, status: Status, trouble?: string) {
    const { events, detached } = this.log.value;
    const kept = events.filter((event) => event.seq < keptBelow);
    this.change({ events: detached ? kept : [...kept, ...fresh], status, trouble, missing: false });
  }
}
