import { Brain, GitFork, History, Info, ScanEye } from "lucide-preact";
import { fork } from "../control/Fork";
import { rewind } from "../control/Rewind";
import type { Block, Reply, Said } from "../data/types";
import { CopyButton, IconButton } from "../parts/Buttons";
import { Picture, Whole } from "../parts/Content";
import { Fold } from "../parts/Fold";
import { Markdown } from "../parts/Markdown";
import { moment } from "../text/format";
import { inspect } from "../views/RequestView";

export const textOf = (blocks: Block[]) =>
  blocks.map((block) => (block.type === "text" ? block.text : "")).join("");

export function Blocks({ content }: { content: Block[] }) {
  return content.map((block, index) =>
    block.type === "image" ? (
      <Picture key={index} image={block} />
    ) : (
      block.type === "text" && (
        <Whole key={index} text={block.text} blob={block.blob}>
          {(whole) => <div class="plain">{whole}</div>}
        </Whole>
      )
    ),
  );
}

export function UserMessage({ item }: { item: Said }) {
  const { by, content } = item;
  const text = textOf(content);
  const body = <Blocks content={content} />;
  if (by !== "user") {
    const gist = text.slice(0, 300).replace(/<\/?[\w-]+>/g, "");
    const summary = (
      <>
        <Info />
        <b>{by === "summary" ? "Summary so far" : item.name}</b>
        <span class="gist">{gist}</span>
      </>
    );
    return (
      <Fold class="aside" summary={summary} open={by === "agent"}>
        {body}
      </Fold>
    );
  }
  const editable = content.every((block) => block.type === "text" && !block.blob);
  return (
    <div class="message user">
      <div class="actions">
        <CopyButton text={text} />
        <IconButton
          icon={History}
          label="Rewind to this message"
          class="rewind"
          onClick={() => rewind(item.seq)}
        />
        <IconButton
          icon={GitFork}
          label={editable ? "Fork and edit this message" : "Fork from here"}
          onClick={() => (editable ? fork(item.seq - 1, text) : fork(item.seq))}
        />
      </div>
      <div class="bubble" title={moment(item.time)}>
        {body}
      </div>
    </div>
  );
}

export function Reasoning({ text, live }: { text: string; live?: boolean }) {
  const lines = text.trim().split("\n");
  const summary = (
    <>
      <Brain />
      <b>{live ? "Thinking" : "Thought"}</b>
      <span class="gist">{live ? lines.at(-1)?.slice(-100) : lines[0]?.slice(0, 300)}</span>
    </>
  );
  return (
    <Fold class="aside" summary={summary}>
      <Markdown text={text} />
    </Fold>
  );
}

export function AssistantMessage({ item }: { item: Reply }) {
  const { content, final } = item;
  const text = textOf(content);
  return (
    <>
      {content.map(
        (block, index) =>
          block.type === "reasoning" &&
          block.text.trim() && (
            <Whole key={index} text={block.text} blob={block.blob}>
              {(whole) => <Reasoning text={whole} />}
            </Whole>
          ),
      )}
      {text.trim() && (
        <div class={final ? "message assistant final" : "message assistant"}>
          {content.map(
            (block, index) =>
              block.type === "text" && (
                <Whole key={index} text={block.text} blob={block.blob}>
                  {(whole) => <Markdown text={whole} />}
                </Whole>
              ),
          )}
          <div class="actions">
            <CopyButton text={text} />
            <IconButton icon={GitFork} label="Fork from here" onClick={() => fork(item.seq)} />
            <IconButton icon={ScanEye} label="See the request" onClick={() => inspect(item.seq)} />
          </div>
        </div>
      )}
    </>
  );
}
