import type { Entry, Item } from "../data/types";
import { hasAny } from "../text/finding";

/** The seqs of the rows that show the event `at`.

A result is in the row of its call, and a reply's calls are rows of their own, after it. */
export function rowsShowing(entries: Entry[], rows: Item[], at: number, words: string[]): number[] {
  const own = entries.find((entry) => entry.seq === at)?.items ?? [];
  const result = own.find((item) => item.kind === "call" && item.ended !== undefined);
  if (result)
    return rows
      .filter((row) => row.key === result.key && row.seq <= at)
      .map(seqOf)
      .slice(-1);
  const begins = (item: Item) => item.kind === "request" && item.ended === undefined;
  const next =
    entries.find((entry) => entry.seq > at && entry.items.some(begins))?.seq ?? Number.POSITIVE_INFINITY;
  const isReply = own.some((item) => item.kind === "request");
  const isItsCall = (row: Item) =>
    row.kind === "call" &&
    !row.inner &&
    at < row.seq &&
    row.seq < next &&
    (!!row.blob || hasAny(valuesOf(row.arguments ?? ""), words));
  return rows.filter((row) => row.seq === at || (isReply && isItsCall(row))).map(seqOf);
}

const seqOf = (row: Item) => row.seq;

/** A call's arguments as search sees them: the values, with JSON's escapes undone. */
export function valuesOf(text: string): string {
  const values: unknown[] = [];
  try {
    JSON.parse(text, (_, value) => void (typeof value === "object" || values.push(value)));
    return values.join("\n");
  } catch {
    return text;
  }
}
