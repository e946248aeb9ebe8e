/** Marking a search's words in rows that are already drawn, and bringing one into view. */
import { createContext } from "preact";
import { type Span, spansOf } from "../text/finding";

/** The words that a link was followed for. Each visit has a new object. */
export type Visit = { words: string[] };

/** Set within the rows that have the hit, which then unfold and show their text in full. */
export const Sought = createContext<Visit | undefined>(undefined);

/** A row's controls and the heads of its folds, which cut their text short. */
const UNSEARCHED = "button, .actions, .number, .sign";

/** A word may run over several nodes, as in highlighted code. */
function rangesIn(row: Element, words: string[]): Range[] {
  const nodes: [Text, number][] = [];
  let text = "";
  const walker = document.createTreeWalker(row, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode as Text;
    if (node.parentElement?.closest(UNSEARCHED)) continue;
    nodes.push([node, text.length]);
    text += node.data;
  }
  let index = 0;
  const pointAt = (offset: number): [Node, number] => {
    while ((nodes[index + 1]?.[1] ?? text.length) <= offset) index++;
    const [node, start] = nodes[index] as [Text, number];
    return [node, offset - start];
  };
  return spansOf(text, words).map(([start, stop]: Span) => {
    const range = new Range();
    range.setStart(...pointAt(start));
    const [node, last] = pointAt(stop - 1);
    range.setEnd(node, last + 1);
    return range;
  });
}

/** Long output and code scroll within their row, so each box on the way up is moved. */
function centre(range: Range, outermost: Element) {
  for (let box = range.startContainer.parentElement; box; box = box.parentElement) {
    const [word, frame] = [range.getBoundingClientRect(), box.getBoundingClientRect()];
    box.scrollTop += (word.top + word.bottom - frame.top - frame.bottom) / 2;
    if (word.left < frame.left || word.right > frame.right)
      box.scrollLeft += (word.left + word.right - frame.left - frame.right) / 2;
    if (box === outermost) return;
  }
}

/** Shows the phrase, or else the first of its words. False if the rows show none of them. */
export function markWords(rows: Element[], words: string[], scroller: Element): boolean {
  const ranges = rows.flatMap((row) => rangesIn(row, words));
  const first =
    rows.flatMap((row) => (words.length > 1 ? rangesIn(row, [words.join(" ")]) : []))[0] ?? ranges[0];
  CSS.highlights?.set("found", new Highlight(...ranges));
  if (first) centre(first, scroller);
  return !!first;
}

export const unmarkWords = () => void CSS.highlights?.delete("found");
