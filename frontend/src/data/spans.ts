/** From a session's items to the rows of its trajectory, each with the time that was its own. */
import { textOf } from "../chat/Messages";
import type { Item, Send, Usage } from "./types";

/** A shorter pause between two rows is the loop's ordinary work. */
const GAP_MS = 1000;

export type Span = {
  key: string;
  kind: "request" | "call" | "asked" | "notice" | "gap";
  seq: number;
  label: string;
  step?: number;
  from: number;
  /** Absent while it goes on. */
  to?: number;
  /** The questions that it waited for, whose time is not its own. */
  waits?: Span[];
  failed?: boolean;
  usage?: Usage;
  /** The event that has its request, and which of that event's sends it is. */
  request?: [number, number?];
};

export type Turn = {
  seq: number;
  number?: number;
  prompt?: string;
  ending?: string;
  began?: number;
  ended?: number;
  step?: number;
  spans: Span[];
};

export function turnsOf(items: Item[]) {
  let turn: Turn = { seq: -1, spans: [] };
  const turns = [turn];
  for (const item of items) {
    if (turn.ending || (item.kind === "turn" && !item.reason)) {
      turn = { seq: item.seq, spans: [] };
      turns.push(turn);
    }
    if (item.kind === "turn") {
      const edge = item.reason ? { ending: item.reason.kind, ended: item.time } : { began: item.time };
      Object.assign(turn, { number: item.number }, edge);
    } else if (item.kind === "said" && ["user", "agent"].includes(item.by))
      turn.prompt ??= textOf(item.content);
    else if (item.kind === "request") [turn.number, turn.step] = [item.turn, item.step];
    for (const span of spansOf(item)) add(turn, { ...span, step: turn.step });
  }
  return turns.filter((each) => each.spans.length).map(withGaps);
}

function spansOf(item: Item): Span[] {
  const { seq, time: from, ended: to } = item;
  const span = { key: `${seq} ${item.key}`, seq, from, to, failed: item.tone === "error" };
  if (item.kind === "request") {
    const request: Span["request"] = item.answered_at === undefined ? undefined : [item.answered_at];
    return bySend({ ...span, kind: "request", label: "Model", usage: item.usage, request }, item.sends);
  }
  if (item.kind === "notice" && item.sends) {
    const label = item.text ?? "";
    return bySend(
      { ...span, kind: "request", label, to: from, usage: item.usage, request: [seq] },
      item.sends,
    );
  }
  if (item.kind === "call") {
    const label = `${item.name} ${item.subject ?? ""}`;
    return [{ ...span, kind: "call", label, to: to && to - (item.held_ms ?? 0) }];
  }
  if (item.kind === "asked") return [{ ...span, kind: "asked", label: `Waiting: ${item.title ?? ""}` }];
  return item.kind === "notice" && item.key ? [{ ...span, kind: "notice", label: item.text ?? "" }] : [];
}

/** Each time that the request went out is a row. The last has the outcome, unless it too was lost. */
function bySend(whole: Span, sends: Send[] = []): Span[] {
  const answered = sends.some((send) => !send.lost);
  const rows = sends.map((send, index): Span => {
    const last = answered && index === sends.length - 1;
    return {
      ...whole,
      key: `${whole.key} ${index}`,
      label: send.lost ? `${whole.label} (lost)` : whole.label,
      from: send.started,
      to: send.ended,
      failed: last ? whole.failed : !send.lost && !!send.failure,
      usage: last ? whole.usage : undefined,
      request: whole.request && [whole.request[0], index],
    };
  });
  return answered ? rows : [...rows, { ...whole, from: rows.at(-1)?.to ?? whole.from }];
}

/** A question belongs to the latest call that was under way when it was asked. */
function add(turn: Turn, span: Span) {
  if (span.kind === "asked") {
    const asker = turn.spans.findLast((each) => each.kind === "call" && (each.to ?? Infinity) > span.from);
    if (asker) asker.waits = [...(asker.waits ?? []), span];
  }
  turn.spans.push(span);
}

/** Time that no row accounts for gets a row, so that it is neither hidden nor blamed on a neighbour. */
function withGaps(turn: Turn): Turn {
  if (!turn.number) return turn;
  const spans: Span[] = [];
  let busyUntil = turn.began ?? Infinity;
  const fill = (to: number, { key, seq, step }: Span) =>
    to - busyUntil >= GAP_MS &&
    spans.push({
      key: `${key} ${to}`,
      kind: "gap",
      label: "Waiting for a worker or a plugin",
      seq,
      step,
      from: busyUntil,
      to,
    });
  for (const span of turn.spans) {
    fill(span.from, span);
    spans.push(span);
    busyUntil = Math.max(busyUntil, span.to ?? Infinity);
  }
  const last = spans.at(-1);
  if (turn.ended && last) fill(turn.ended, last);
  return { ...turn, spans };
}

/** `end` stands for the end of whatever still goes on. */
export function ownTime({ from, to, waits = [] }: Span, end: number): number {
  const until = to ?? end;
  const waited = waits.reduce((sum, wait) => sum + Math.min(wait.to ?? end, until) - wait.from, 0);
  return Math.max(until - from - waited, 0);
}
