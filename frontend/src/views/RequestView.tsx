import { useEffect, useMemo, useState } from "preact/hooks";
import { get, sessionPath } from "../data/api";
import { useLoad } from "../data/load";
import { route } from "../data/route";
import { Store, useStore } from "../data/store";
import type { Block, SeenRequest, SeenSend } from "../data/types";
import { Button, CopyButton } from "../parts/Buttons";
import { Picture } from "../parts/Content";
import { Dialog } from "../parts/Dialog";
import { Fold } from "../parts/Fold";
import { Json } from "../parts/Markdown";
import { count, duration, plural } from "../text/format";
import { type Part, sectionsOf } from "../text/wire";

type Inspected = { seq: number; send?: number };

const inspected = new Store<Inspected | undefined>(undefined);
route.subscribe(() => inspected.set(undefined));

/** Shows the request that the event with this seq answered: by default, the last time that it was sent. */
export const inspect = (seq: number, send?: number) => inspected.set({ seq, send });

export function RequestView({ id }: { id: string }) {
  const asked = useStore(inspected);
  if (!asked) return null;
  return (
    <Dialog title="What the model saw" wide onClose={() => inspected.set(undefined)}>
      <Request key={asked.seq} id={id} {...asked} />
    </Dialog>
  );
}

function Request({ id, seq, send: chosen }: Inspected & { id: string }) {
  const { value: seen, error } = useLoad(
    () => get<SeenRequest>(sessionPath(id, "request"), { before: seq }),
    seq,
  );
  if (!seen) return <p class="empty">{error ?? "Reading the log…"}</p>;
  const place = chosen ?? (seen.problem ? -1 : seen.sends.length - 1);
  const send = seen.sends[place];
  return (
    <div class="request">
      {seen.sends.length > 1 && (
        <p class="attempts">
          {seen.sends.map((each, index) => (
            <button
              type="button"
              class="button"
              key={index}
              aria-pressed={index === place}
              onClick={() => inspect(seq, index)}
            >
              Attempt {index + 1}
              {each.lost ? " (lost)" : each.failure && " (failed)"}
            </button>
          ))}
        </p>
      )}
      {send?.lost && (
        <p class="banner">This attempt was lost: its worker died, stopped or could not reach the store.</p>
      )}
      {send?.failure && <p class="banner">It failed: {send.failure}</p>}
      {send?.body === undefined ? (
        <Logged seen={seen} problem={send?.problem ?? seen.problem} />
      ) : (
        <Sent key={place} send={send} body={send.body} />
      )}
    </div>
  );
}

const Summary = ({ name, gist, size }: { name: string; gist?: string; size?: string }) => (
  <>
    <b>{name}</b>
    <span class="subject">{gist?.slice(0, 200)}</span>
    {size && <span class="took">{size}</span>}
  </>
);

function Sent({ send, body }: { send: SeenSend; body: string }) {
  const sections = useMemo(() => sectionsOf(body), [body]);
  const file = useMemo(() => new Blob([body], { type: "application/octet-stream" }), [body]);
  const href = useAddress(file);
  const [raw, setRaw] = useState(false);
  return (
    <>
      <p class="entry hint">
        <span class="plain">
          {plural(file.size, "byte")} to {send.url}, {duration(send.ended - send.started)}.{" "}
          {send.redacted ? "As sent, except that a secret is shown as [redacted]." : "Exactly as sent."}
        </span>
        <Button class="quiet" onClick={() => setRaw(!raw)}>
          {raw ? "Show as text" : "Show as JSON"}
        </Button>
        <a class="button quiet" href={href} download="request.json">
          Download
        </a>
        <CopyButton text={body} />
      </p>
      {sections.map(({ name, gist, value, parts }, index) => (
        <Fold
          key={index}
          class="tool"
          open={index === sections.length - 1}
          summary={
            <Summary
              name={name}
              gist={gist ?? parts?.map((part) => (part.kind === "image" ? "[image]" : part.text)).join(" ")}
              size={`${count(JSON.stringify(value).length)} chars`}
            />
          }
        >
          {raw || !parts ? (
            <Json value={value} />
          ) : (
            parts.map((part, at) => <SentPart key={at} part={part} />)
          )}
        </Fold>
      ))}
    </>
  );
}

function SentPart({ part }: { part: Part }) {
  if (part.kind === "image") return <SentImage data={part.data} />;
  return <pre class={`output ${part.kind}`}>{part.text}</pre>;
}

/** Whatever it claims to be, it is never given a type that could run script. */
function SentImage({ data }: { data: string }) {
  const file = useMemo(() => new Blob([bytesOf(data)], { type: "image/png" }), [data]);
  return (
    <div>
      <img class="sent" src={useAddress(file)} alt="Attachment" />
    </div>
  );
}

function bytesOf(base64: string) {
  try {
    return Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));
  } catch {
    return "";
  }
}

function useAddress(file: Blob) {
  const address = useMemo(() => URL.createObjectURL(file), [file]);
  useEffect(() => () => URL.revokeObjectURL(address), [address]);
  return address;
}

function Logged({ seen, problem }: { seen: SeenRequest; problem?: string }) {
  const { config, tools = [] } = seen.header;
  const tokens = seen.messages.reduce((sum, each) => sum + each.tokens, 0);
  return (
    <>
      <p class="banner">
        {problem} Below is the conversation as the log has it. A hook, the adapter or the route's settings may
        have changed it.
      </p>
      <p class="entry hint">
        {plural(seen.messages.length, "message")} of about {count(tokens)} tokens, and{" "}
        {plural(tools.length, "tool")}.
        <CopyButton text={JSON.stringify({ header: seen.header, messages: seen.messages }, null, 2)} />
      </p>
      <Fold class="tool" summary={<Summary name="settings" gist={config.model} />}>
        <Json value={config} />
      </Fold>
      <Fold class="tool" summary={<Summary name="tools" gist={tools.map((tool) => tool.name).join(", ")} />}>
        <Json value={tools} />
      </Fold>
      {seen.messages.map(({ seq, tokens, message }, index) => (
        <Fold
          key={seq}
          class="tool"
          open={index === seen.messages.length - 1}
          summary={
            <Summary
              name={message.role}
              gist={message.content.map(plainly).join(" ")}
              size={`~${count(tokens)}`}
            />
          }
        >
          <Blocks blocks={message.content} />
        </Fold>
      ))}
    </>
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
