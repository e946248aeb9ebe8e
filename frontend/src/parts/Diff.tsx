import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { plural } from "../text/format";
import { type Line, linesOf } from "../text/patch";
import { Button } from "./Buttons";
import { Highlighted } from "./Markdown";

export const PAGE = 500;
const SIGNS = { add: "+", remove: "−", same: "", hunk: "" };

/** `beside` draws something at the end of a line, given the number of its hunk. */
type Props = { patch: string; path: string; beside?: (line: Line, hunk: number) => ComponentChildren };

export function Diff({ patch, path, beside }: Props) {
  const lines = useMemo(() => linesOf(patch), [patch]);
  const [shown, setShown] = useState(PAGE);
  if (!lines.length)
    return (
      <p class="hint padded">No lines to show: the file is binary or empty, or only its mode changed.</p>
    );
  let hunk = -1;
  return (
    <div class="diff">
      {lines.slice(0, shown).map((line, index) => (
        <div key={index} class={`line ${line.kind}`}>
          <span class="number">{line.old}</span>
          <span class="number">{line.new}</span>
          <span class="sign">{SIGNS[line.kind]}</span>
          <Highlighted text={line.text} language={line.kind === "hunk" ? "" : path.split(".").at(-1)} />
          {beside?.(line, line.kind === "hunk" && line.text.startsWith("@@") ? ++hunk : hunk)}
        </div>
      ))}
      {lines.length > shown && (
        <Button class="quiet" onClick={() => setShown(shown * 4)}>
          Show more of {plural(lines.length, "line")}
        </Button>
      )}
    </div>
  );
}

export function Tally({ added = 0, removed = 0 }: { added?: number; removed?: number }) {
  return (
    <span class="tally">
      <ins>+{added}</ins> <del>−{removed}</del>
    </span>
  );
}
