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

const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

/** Git quotes an unusual path as C would, with its bytes in octal. */
function unquoted(path: string) {
  if (!path.startsWith('"')) return path;
  return path
    .slice(1, -1)
    .replace(/((?:\\[0-7]{3})+)|\\(.)/g, (_, octal: string | undefined, letter: string) => {
      if (!octal) return ESCAPES[letter] ?? letter;
      const bytes = octal
        .split("\\")
        .slice(1)
        .map((digits) => Number.parseInt(digits, 8));
      return new TextDecoder().decode(Uint8Array.from(bytes));
    });
}

/** The hunks of each file of a git patch that has no renames, so that each header names one path twice. */
export function hunksByPath(patch: string): Map<string, string> {
  const hunks = new Map<string, string>();
  for (const section of `\n${patch}`.split("\ndiff --git ").slice(1)) {
    const names = section.split("\n", 1)[0] ?? "";
    const path = unquoted(names.slice(0, (names.length - 1) / 2)).slice("a/".length);
    const start = section.indexOf("\n@@");
    if (start >= 0) hunks.set(path, (hunks.get(path) ?? "") + section.slice(start));
  }
  return hunks;
}
