import type { Token } from "marked";
import { useMemo } from "preact/hooks";
import { highlight } from "../text/highlight";
import { blocksOf, htmlOf } from "../text/markdown";
import { CopyButton } from "./Buttons";

/** Each block is rendered once, so a growing reply keeps the selection and costs little. */
export function Markdown({ text }: { text: string }) {
  const blocks = useMemo(() => blocksOf(text), [text]);
  if (!blocks) return <div class="plain">{text}</div>;
  return (
    <div class="markdown">
      {blocks.map((block, index) =>
        block.type === "code" ? (
          <Code key={index} text={block.text} language={block.lang?.split(" ")[0]} />
        ) : (
          <Prose key={index} block={block} />
        ),
      )}
    </div>
  );
}

function Prose({ block }: { block: Token }) {
  const html = useMemo(() => htmlOf(block), [block.raw]);
  return <div dangerouslySetInnerHTML={{ __html: html }} />;
}

export function Code({ text, language }: { text: string; language?: string }) {
  return (
    <div class="code">
      <CopyButton text={text} />
      <pre>
        <Highlighted text={text} language={language} />
      </pre>
    </div>
  );
}

export function Highlighted({ text, language }: { text: string; language?: string }) {
  const html = useMemo(() => highlight(text, language), [text, language]);
  return <code dangerouslySetInnerHTML={{ __html: html }} />;
}

export const Json = ({ value }: { value: unknown }) => (
  <Code text={JSON.stringify(value, null, 2)} language="json" />
);
