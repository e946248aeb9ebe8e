import type { Chunk, Frame, LogEvent } from "./types";

const KEPT_OUTPUT = 100_000;

export type LiveBlock = { kind: string; text: string; name?: string };
/** What is streaming now. The log's events take its place. */
export type Live = { reply: LiveBlock[]; output: Record<string, string> };

export const SILENT: Live = { reply: [], output: {} };

export const callKey = (call: { turn: number; step: number }, id?: string) =>
  `${call.turn}.${call.step}.${id}`;

export function withFrame(live: Live, frame: Frame): Live {
  if (frame.kind === "output") {
    const key = callKey(frame, frame.call_id);
    const text = ((live.output[key] ?? "") + frame.text).slice(-KEPT_OUTPUT);
    return { ...live, output: { ...live.output, [key]: text } };
  }
  if (frame.kind === "end") return live;
  return { ...live, reply: (frame.chunks ?? []).reduce(withChunk, frame.kind === "start" ? [] : live.reply) };
}

function withChunk(blocks: LiveBlock[], chunk: Chunk): LiveBlock[] {
  if (chunk.index === undefined || !chunk.type.endsWith("-delta")) return blocks;
  const [grown, old] = [blocks.slice(), blocks[chunk.index]];
  grown[chunk.index] = {
    kind: chunk.type.replace("-delta", ""),
    text: (old?.text ?? "") + (chunk.text ?? chunk.arguments_delta ?? ""),
    name: chunk.name ?? old?.name,
  };
  return grown;
}

export function withEvent(live: Live, event: LogEvent): Live {
  switch (event.type) {
    case "assistant/message":
    case "assistant/attempt":
      return { ...live, reply: [] };
    case "step/end":
    case "turn/end":
      return SILENT;
    default:
      return live;
  }
}
