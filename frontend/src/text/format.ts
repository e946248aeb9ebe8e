import type { Usage } from "../data/types";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n: number) => compact.format(n).replace("K", "k");
export const plural = (n: number, noun: string) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
export const money = (amount: number) => `$${amount.toFixed(amount > 0 && amount < 0.1 ? 4 : 2)}`;
export const moment = (time: number) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const lastPart = (path: string) => path.split("/").findLast(Boolean) ?? path;

export function duration(ms: number) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 3_600_000 ? `${(ms / 60_000).toFixed(1)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

export function age(time: number) {
  const minutes = Math.floor((Date.now() - time) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes}m`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / 1440)}d`;
}

export const sentTokens = (usage: Usage) =>
  usage.input_tokens + (usage.cache_read_tokens ?? 0) + (usage.cache_write_tokens ?? 0);

export const cachedShare = (usage: Usage) =>
  `${Math.round((100 * (usage.cache_read_tokens ?? 0)) / (sentTokens(usage) || 1))}%`;

/** A command's output without its colour and cursor codes. A line that was redrawn shows its last state. */
export function terminalText(text: string) {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it removes
  const plain = text.replace(/\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)/g, "");
  return plain
    .split("\n")
    .map((line) => line.split("\r").findLast(Boolean) ?? "")
    .join("\n");
}

/** Spells out characters that would hide or reorder part of what a person is asked to approve. */
export const unmasked = (text: string) =>
  text.replace(/(?![\n\t ])[\p{C}\p{Z}]/gu, (found) => `\\u{${found.codePointAt(0)?.toString(16)}}`);
