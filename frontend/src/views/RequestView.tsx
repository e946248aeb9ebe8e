import { get, sessionPath } from "../data/api";
import { useLoad } from "../data/load";
import { route } from "../data/route";
import { Store, useStore } from "../data/store";
import type { Block, SeenRequest } from "../data/types";
import { CopyButton } from "../parts/Buttons";
import { Picture } from "../parts/Content";
import { Dialog } from "../parts/Dialog";
import { Fold } from "../parts/Fold";
import { Json } from "../parts/Markdown";
import { count, plural } from "../text/format";

const inspected = new Store<number | undefined>(undefined);
route.subscribe(() => inspected.set(undefined));

/** Shows the request that the reply with this seq answered. */
export const inspect = (seq: number) => inspected.set(seq);

export function RequestView({ id }: { id: string }) {
  const seq = useStore(inspected);
  if (seq === undefined) return null;
  return (
    <Dialog title="What the model saw" wide onClose={() => inspected.set(undefined)}>
      <Request id={id} seq={seq} />
    </Dialog>
  );
}

function Request({ id, seq }: { id: string; seq: number }) {
  const { value: seen, error } = useLoad(
    () => get<SeenRequest>(sessionPath(id, "request"), { before: seq }),
    seq,
  );
  if (!seen) return <p class="empty">{error ?? "Reading the log…"}</p>;
  const { config, tools = [] } = seen.header;
  const tokens = seen.messages.reduce((sum, each) => sum + each.tokens, 0);
  return (
    <div class="request">
      <p class="entry hint">
        {plural(seen.messages.length, "message")} of about {count(tokens)} tokens, and{" "}
        {plural(tools.length, "tool")}.
        <CopyButton text={JSON.stringify(seen, null, 2)} />
      </p>
      <Fold
        class="tool"
        summary={
          <>
            <b>settings</b>
            <span class="subject">{String(config.model)}</span>
          </>
        }
      >
        <Json value={config} />
      </Fold>
      <Fold
        class="tool"
        summary={
          <>
            <b>tools</b>
            <span class="subject">{tools.map((tool) => tool.name).join(", ")}</span>
          </>
        }
      >
        <Json value={tools} />
      </Fold>
      {seen.messages.map(({ seq, tokens, message }, index) => (
        <Fold
          key={seq}
          class="tool"
          open={index === seen.messages.length - 1}
          summary={
            <>
              <b>{message.role}</b>
              <span class="subject">{message.content.map(plainly).join(" ").slice(0, 200)}</span>
              <span class="took">~{count(tokens)}</span>
            </>
          }
        >
          <Blocks blocks={message.content} />
        </Fold>
      ))}
    </div>
  );
}

function plainly(block: Block): string {
  if (block.type === "tool-call") return `${block.name}(${block.arguments})`;
  if (block.type === "tool-result") return block.content.map(plainly).join("\n");
  return block.type === "image" ? "[image]" : block.text;
}

function Blocks({ blocks }: { blocks: Block[] }) {
  return (
    <>
      {blocks.map((block, index) =>
        block.type === "tool-result" ? (
          <Blocks key={index} blocks={block.content} />
        ) : block.type === "image" ? (
          <Picture key={index} image={block} />
        ) : (
          <pre key={index} class={`output ${block.type}`}>
            {plainly(block)}
          </pre>
        ),
      )}
    </>
  );
}
