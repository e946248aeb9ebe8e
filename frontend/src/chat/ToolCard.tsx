import {
  Bot,
  Braces,
  FilePen,
  FileText,
  Globe,
  ListChecks,
  type LucideIcon,
  Search,
  SquareTerminal,
  Wrench,
} from "lucide-preact";
import { useContext, useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { Feed } from "../data/feed";
import { useStore } from "../data/store";
import type { Call } from "../data/types";
import { Picture, Whole } from "../parts/Content";
import { Diff, PAGE, Tally } from "../parts/Diff";
import { Fold } from "../parts/Fold";
import { Code, Json, Markdown } from "../parts/Markdown";
import { Sought } from "../parts/marking";
import { hasAny, hasEvery } from "../text/finding";
import { duration, terminalText } from "../text/format";
import { tally } from "../text/patch";
import { valuesOf } from "./sought";

const ICONS: [RegExp, LucideIcon][] = [
  [/^(bash|job_)/, SquareTerminal],
  [/^(edit|write|str_replace)/, FilePen],
  [/^(read|skill)/, FileText],
  [/^(grep|glob)/, Search],
  [/^web_/, Globe],
  [/^(todo|exit_plan)|goal/, ListChecks],
  [/agent/, Bot],
  [/^run_code/, Braces],
];

export function ToolCard({ feed, call }: { feed: Feed; call: Call }) {
  const { name, inner, terminal, diff, failure, ended } = call;
  const Icon = ICONS.find(([pattern]) => pattern.test(name))?.[1] ?? Wrench;
  const pictured = call.content.some((block) => block.type === "image");
  const summary = (
    <>
      <Icon />
      <b>{name}</b>
      <span class="subject">{call.subject}</span>
      {diff && <Tally {...tally(diff)} />}
      {failure && <span class="badge failed">{failure}</span>}
      {ended ? (
        <span class="took">{duration(ended - call.time)}</span>
      ) : (
        <span class="spinner" role="img" aria-label="Running" />
      )}
    </>
  );
  const words = useContext(Sought)?.words;
  const beyondDiff = diff && words && !hasEvery(diff.split("\n").slice(2, PAGE).join("\n"), words);
  const open = inner ? terminal && !ended : terminal || !!diff || pictured;
  return (
    <Fold class={inner ? "tool inner" : "tool"} summary={summary} open={open}>
      {diff && <Diff patch={diff} path={call.path ?? ""} />}
      {(!diff || beyondDiff) && (
        <>
          {call.arguments && (
            <Whole text={call.arguments} blob={call.blob}>
              {(text) => <Arguments text={text} terminal={terminal} />}
            </Whole>
          )}
          {ended ? <Outcome call={call} /> : <LiveOutput feed={feed} id={call.id} />}
        </>
      )}
    </Fold>
  );
}

function Arguments({ text, terminal }: { text: string; terminal: boolean }) {
  // What follows leaves some values out, and JSON would spell a word's quotes otherwise.
  const words = useContext(Sought)?.words;
  if (words && hasAny(valuesOf(text), words)) return <Code text={valuesOf(text)} />;
  let given: { command?: unknown; code?: unknown; plan?: unknown };
  try {
    given = JSON.parse(text) ?? {};
  } catch {
    return <Code text={text} />;
  }
  const { command, code, plan } = given;
  if (terminal && typeof command === "string")
    return command.length > 60 || command.includes("\n") ? <Code text={command} language="bash" /> : null;
  if (typeof code === "string") return <Code text={code} language="python" />;
  if (typeof plan !== "string") return <Json value={given} />;
  return (
    <div class="padded">
      <Markdown text={plan} />
    </div>
  );
}

function Outcome({ call }: { call: Call }) {
  return call.content.map((block, index) =>
    block.type === "image" ? (
      <Picture key={index} image={block} />
    ) : (
      block.type === "text" && (
        <Whole key={index} text={block.text} blob={block.blob}>
          {(text) => <Output text={text} terminal={call.terminal} />}
        </Whole>
      )
    ),
  );
}

function LiveOutput({ feed, id }: { feed: Feed; id: string }) {
  const text = useStore(feed.live).output[id];
  return text ? <Output text={text} terminal /> : null;
}

/** A terminal shows its end, unless the reader has scrolled up. */
function Output({ text, terminal }: { text: string; terminal: boolean }) {
  const box = useRef<HTMLPreElement>(null);
  const shown = useMemo(() => terminalText(text).trimEnd(), [text]);
  const old = box.current;
  const atEnd = !old || old.scrollHeight - old.scrollTop - old.clientHeight < 8;
  useLayoutEffect(() => {
    if (terminal && atEnd) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [shown]);
  return (
    <pre ref={box} class={terminal ? "output terminal" : "output"}>
      {shown}
    </pre>
  );
}
