/** Finding a search's words in text, with the store's rules for case and accents. */

const OPTIONAL_MARKS = /[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u064b-\u0655\u0670]/g;
const PLAIN_LETTERS: Record<string, string> = { ı: "i", ł: "l", ø: "o", đ: "d", "’": "'" };
const MAX_MARKS = 500;

function foldLetter(letter: string) {
  if (letter < "\x80") return letter.toLowerCase();
  const bare = [...letter.normalize("NFKD").replace(OPTIONAL_MARKS, "")];
  const small = bare.map((each) => each.toLowerCase().toUpperCase().toLowerCase());
  return small.map((each) => PLAIN_LETTERS[each] ?? each).join("");
}

const fold = (text: string) => text.replace(/[^\0-\x7f]/gu, foldLetter).toLowerCase();

export const wordsOf = (query: string) => fold(query).split(/\s+/).filter(Boolean);

export function hasEvery(text: string, words: string[]) {
  const folded = fold(text);
  return words.every((word) => folded.includes(word));
}

export function hasAny(text: string, words: string[]) {
  const folded = fold(text);
  return words.some((word) => folded.includes(word));
}

export type Span = [start: number, stop: number];

/** Where the words are in the text, in order and without overlaps. */
export function spansOf(text: string, words: string[]): Span[] {
  const folded = fold(text);
  const found: Span[] = [];
  for (const word of words)
    for (let at = -word.length, n = 0; n < MAX_MARKS; n++) {
      at = folded.indexOf(word, at + word.length);
      if (at < 0) break;
      found.push([at, at + word.length]);
    }
  if (!found.length) return [];
  // Folding changes lengths. This has, for each unit of the folded text, the letter that it came from.
  const [starts, stops] = [new Uint32Array(folded.length), new Uint32Array(folded.length)];
  let [from, to] = [0, 0];
  for (const letter of text) {
    const { length } = foldLetter(letter);
    starts.fill(from, to, to + length);
    from += letter.length;
    stops.fill(from, length ? to : Math.max(to - 1, 0), to + length);
    to += length;
  }
  const spans: Span[] = [];
  for (const [first, end] of found.sort(([a], [b]) => a - b)) {
    const [start, stop, last] = [starts[first] ?? 0, stops[end - 1] ?? 0, spans.at(-1)];
    if (last && start <= last[1]) last[1] = Math.max(last[1], stop);
    else spans.push([start, stop]);
  }
  return spans;
}
