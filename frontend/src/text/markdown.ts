import DOMPurify from "dompurify";
import { Marked, type Token } from "marked";
import { escapeHtml } from "./highlight";

const MAX_CHARS = 300_000;

/** Raw HTML is shown as text, and an image as a link, so that nothing loads by itself. */
const marked = new Marked({
  breaks: true,
  renderer: {
    html: ({ text, block }) => (block ? `<p>${escapeHtml(text)}</p>` : escapeHtml(text)),
    image: ({ href, text }) => `<a href="${escapeHtml(href)}">[image: ${escapeHtml(text || href)}]</a>`,
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  },
});

const POLICY = {
  ALLOWED_TAGS:
    "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul".split(
      " ",
    ),
  ALLOWED_ATTR: ["href", "title", "align", "start"],
  ADD_URI_SAFE_ATTR: ["align", "start"],
  ALLOWED_URI_REGEXP: /^(https?:\/\/|mailto:)/i,
  ALLOW_DATA_ATTR: false,
  ALLOW_ARIA_ATTR: false,
};

DOMPurify.addHook("afterSanitizeAttributes", (node) => {
  if (node.hasAttribute("href")) {
    node.setAttribute("target", "_blank");
    node.setAttribute("rel", "noopener noreferrer");
    node.setAttribute("title", node.getAttribute("href") ?? "");
  }
});

/** The top-level blocks of a text. Nothing for one that is too long or too deeply nested to parse. */
export function blocksOf(text: string): Token[] | undefined {
  try {
    return text.length > MAX_CHARS ? undefined : marked.lexer(text).filter((block) => block.type !== "space");
  } catch {
    return undefined;
  }
}

export const htmlOf = (block: Token) => DOMPurify.sanitize(marked.parser([block]), POLICY);
