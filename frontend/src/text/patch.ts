export type Line = { kind: "hunk" | "add" | "remove" | "same"; text: string; old?: number; new?: number };

/** The lines of a unified diff of one file, numbered. Its headers are left out. */
export function linesOf(patch: string): Line[] {
  const lines: Line[] = [];
  let [before, after] = [0, 0];
  for (const line of patch.replace(/\n$/, "").split("\n")) {
    const hunk = /^@@ -(\d+)(?:,\d+)? \+(\d+)/.exec(line);
    const text = line.slice(1).replace(/\r$/, "");
    if (hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
      lines.push({ kind: "hunk", text: line });
    } else if (!lines.length) continue;
    else if (line[0] === "+") lines.push({ kind: "add", text, new: after++ });
    else if (line[0] === "-") lines.push({ kind: "remove", text, old: before++ });
    else if (line[0] === " ") lines.push({ kind: "same", text, old: before++, new: after++ });
    else lines.push({ kind: "hunk", text: line });
  }
  return lines;
}

export function tally(patch: string) {
  const lines = linesOf(patch);
  const total = (kind: Line["kind"]) => lines.filter((line) => line.kind === kind).length;
  return { added: total("add"), removed: total("remove") };
}
