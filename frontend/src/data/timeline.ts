import { summarize } from "../text/calls";
import { callKey } from "./live";
import { isRewrite, resultOf } from "./transcript";
import type { LogEvent, Usage } from "./types";

export type Span = {
  seq: number;
  kind: "model" | "tool" | "retry" | "compaction" | "person";
  label: string;
  start: number;
  end?: number;
  step?: number;
  failed?: boolean;
  usage?: Usage;
  /** For a model's span, the seq of its reply, before which its request stands. */
  reply?: number;
};
export type Turn = { seq: number; number?: number; prompt?: string; ending?: string; spans: Span[] };

class Timeline {
  readonly turns: Turn[] = [];
  private open = new Map<string, Span>();
  /** A step whose failed attempt may be repeated after a compaction, which no event announces. */
  private again?: number;

  apply(event: LogEvent) {
    if (isRewrite(event)) return;
    switch (event.type) {
      case "turn/start":
        this.turns.push({ seq: event.seq, number: event.data.turn, spans: [] });
        break;
      case "turn/end":
        Object.assign(this.turn(event), { number: event.data.turn, ending: event.data.reason.kind });
        for (const key of this.open.keys()) this.end(key, event);
        break;
      case "user/message":
        if (["user", "agent"].includes(event.data.source.kind)) {
          this.turn(event).prompt ??= event.data.content.find((block) => block.type === "text")?.text;
        }
        break;
      case "step/start":
      case "llm/retry-started":
        this.end("retry", event);
        this.turn(event).number ??= event.data.turn;
        this.begin("model", event, { kind: "model", label: "Model", step: event.data.step });
        break;
      case "assistant/message":
      case "assistant/attempt": {
        const failed = event.type === "assistant/attempt";
        this.end("model", event, { usage: event.data.usage, reply: event.seq, failed });
        if (failed) this.again = event.data.step;
        break;
      }
      case "llm/retry":
        this.again = undefined;
        this.begin("retry", event, {
          kind: "retry",
          label: `Retry ${event.data.retry}: ${event.data.failure.code}`,
        });
        break;
      case "tool/call": {
        const label = `${event.data.name} ${summarize(event.data.arguments)}`;
        this.begin(callKey(event.data, event.data.call_id), event, { kind: "tool", label });
        break;
      }
      case "tool/result":
        this.end(callKey(event.data, resultOf(event)?.call_id), event, { failed: !!event.data.error });
        break;
      case "person/asked":
        this.begin(event.data.id, event, { kind: "person", label: `Waiting: ${event.data.title}` });
        break;
      case "person/answered":
        this.end(event.data.id, event);
        break;
      case "compaction/start":
        this.begin("compaction", event, { kind: "compaction", label: `Compaction (${event.data.trigger})` });
        break;
      case "compaction/end":
        this.end("compaction", event, { failed: !!event.data.error });
        if (this.again) this.begin("model", event, { kind: "model", label: "Model", step: this.again });
        this.again = undefined;
        break;
      case "step/end":
        this.again = undefined;
        this.end("model", event);
        break;
      default:
    }
  }

  /** The window may begin in the middle of a turn. */
  private turn(event: LogEvent): Turn {
    const turn = this.turns.at(-1) ?? { seq: event.seq, spans: [] };
    if (!this.turns.length) this.turns.push(turn);
    return turn;
  }

  private begin(key: string, event: LogEvent, what: Omit<Span, "seq" | "start">) {
    const span = { ...what, seq: event.seq, start: event.time };
    if (this.turns.at(-1)?.ending) this.turns.push({ seq: event.seq, spans: [] });
    this.turn(event).spans.push(span);
    this.open.set(key, span);
  }

  private end(key: string, event: LogEvent, outcome: Partial<Span> = {}) {
    Object.assign(this.open.get(key) ?? {}, outcome, { end: event.time });
    this.open.delete(key);
  }
}

export function turnsOf(events: LogEvent[]): Turn[] {
  const timeline = new Timeline();
  for (const event of events) timeline.apply(event);
  return timeline.turns.filter((turn) => turn.spans.length);
}
