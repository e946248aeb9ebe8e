import { callKey } from "./live";
import type { AnyEvent, BlobRef, Block, EventOf, LogEvent, ToolAnswered, ToolCalled } from "./types";

/** One row of the conversation: an event, and the later one that settles it, if any. */
export type Row = { event: LogEvent; outcome?: LogEvent };

/** What these say is bookkeeping, or is shown from the status. Any other type gets a card. */
const QUIET = new RegExp(
  `^(${[
    "(step|request|system|developer|usage|approval|todo|goal|job|schedule|sandbox|budget|mcp|subagent)/",
    "(program|survey|plan|authoring)/",
    "session/(opened|configured|title|upgrade|moved)",
    "agent/inbox/spliced",
    "turn/start",
    "assistant/attempt",
    "llm/retry-started",
    "compaction/requested",
  ].join("|")})`,
);

export function resultOf(event: EventOf<"tool/result">) {
  return event.data.message.content.find((block) => block.type === "tool-result");
}

/** The key that pairs an event with its outcome, and whether this is the outcome. */
function pairing(event: LogEvent): [string, boolean] | undefined {
  switch (event.type) {
    case "tool/call":
      return [callKey(event.data, event.data.call_id), false];
    case "tool/result":
      return [callKey(event.data, resultOf(event)?.call_id), true];
    case "person/asked":
    case "person/answered":
      return [`question ${event.data.id}`, event.type === "person/answered"];
    case "command/run":
    case "command/done":
      return [`command ${event.data.command_id}`, event.type === "command/done"];
    case "compaction/start":
    case "compaction/end":
      return ["compaction", event.type === "compaction/end"];
    default:
      return undefined;
  }
}

/** Compaction rewrites what the model sees, not what happened. */
export const isRewrite = (event: AnyEvent) => typeof event.surface_op === "object";

/** A command that a front end ran to get data, such as the list of changes. */
const isLookup = (event: LogEvent) => event.type === "command/run" && event.data.args?.startsWith("--blob");

type Dispatch = ToolCalled & ToolAnswered & { content: Block[]; value?: unknown; value_blob?: BlobRef };

/** A call that a program made takes the shape of the model's own, so that every view shows both. */
export function unified(event: AnyEvent): LogEvent {
  if (!event.type.startsWith("tool/code-dispatch")) return event as LogEvent;
  const data = { ...(event.data as Dispatch), turn: 0, step: 0 };
  if (event.type.endsWith("-start")) return { ...event, type: "tool/call", data };
  const value: Block = {
    type: "text",
    text: JSON.stringify(data.value, null, 2) ?? "",
    blob: data.value_blob,
  };
  const content = data.content.length ? data.content : [value];
  const result: Block = { type: "tool-result", call_id: data.call_id, content, is_error: !!data.error };
  const message = { id: "", role: "tool", content: [result], source: { kind: "tool" } };
  return { ...event, type: "tool/result", data: { ...data, message } };
}

export function rowsOf(events: LogEvent[]): Row[] {
  const rows: Row[] = [];
  const open = new Map<string, Row>();
  for (const event of events) {
    if (QUIET.test(event.type) || isRewrite(event) || isLookup(event)) continue;
    const [key, settles] = pairing(event) ?? [];
    const opener = key && settles ? open.get(key) : undefined;
    if (opener) opener.outcome = event;
    else if (!settles) {
      const row = { event };
      rows.push(row);
      if (key) open.set(key, row);
    }
  }
  return rows;
}
