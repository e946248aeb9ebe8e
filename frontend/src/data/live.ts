import type { Frame, Item } from "./types";

const KEPT_OUTPUT = 100_000;

export type LiveBlock = { kind: string; text: string; name?: string };
/** What is streaming now. Items take its place. */
export type Live = { reply: LiveBlock[]; output: Record<string, string> };

export const SILENT: Live = { reply: [], output: {} };

export function withFrame(live: Live, frame: Frame): Live {
  if (frame.kind === "output") {
    const key = frame.call_id ?? "";
    const text = ((live.output[key] ?? "") + frame.text).slice(-KEPT_OUTPUT);
    return { ...live, output: { ...live.output, [key]: text } };
  }
  if (frame.kind === "end") return live;
  return { ...live, reply: (frame.chunks ?? []).reduce(withChunk, frame.kind === "start" ? [] : live.reply) };
}

function withChunk(blocks: LiveBlock[], chunk: NonNullable<Frame["chunks"]>[number]): LiveBlock[] {
  if (chunk.type !== "text-delta" && chunk.type !== "reasoning-delta" && chunk.type !== "tool-call-delta")
    return blocks;
  const [grown, old] = [blocks.slice(), blocks[chunk.index]];
  const [text, name] = chunk.type === "tool-call-delta" ? [chunk.arguments_delta, chunk.name] : [chunk.text];
  grown[chunk.index] = {
    kind: chunk.type.replace("-delta", ""),
    text: (old?.text ?? "") + (text ?? ""),
    name: name ?? old?.name,
  };
  return grown;
}

export function withItem(live: Live, item: Item): Live {
  if (item.kind === "turn") return SILENT;
  if (item.kind === "request") return item.ended ? { ...live, reply: [] } : SILENT;
  return live;
}
