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
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { Feed } from "../data/feed";
import { callKey } from "../data/live";
import { useStore } from "../data/store";
import { resultOf } from "../data/transcript";
import type { EventOf, ToolCalled } from "../data/types";
import { Picture, Whole } from "../parts/Content";
import { Diff, Tally } from "../parts/Diff";
import { Fold } from "../parts/Fold";
import { Code, Json, Markdown } from "../parts/Markdown";
import { parseArguments, summarize } from "../text/calls";
import { duration, terminalText } from "../text/format";
import { tally } from "../text/patch";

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

type Result = EventOf<"tool/result">;
type Props = { feed: Feed; call: EventOf<"tool/call">; result?: Result };

export function ToolCard({ feed, call, result }: Props) {
  const { name, parent } = call.data;
  const Icon = ICONS.find(([pattern]) => pattern.test(name))?.[1] ?? Wrench;
  const { diff, path, exit_code: exitCode } = result?.data.meta ?? {};
  const patch = typeof diff === "string" ? diff : undefined;
  const failure = result?.data.error?.code ?? (exitCode ? `exit ${exitCode}` : undefined);
  const pictured = result && resultOf(result)?.content.some((block) => block.type === "image");
  const summary = (
    <>
      <Icon />
      <b>{name}</b>
      <span class="subject">{summarize(call.data.arguments)}</span>
      {patch && <Tally {...tally(patch)} />}
      {failure && <span class="badge failed">{failure.toLowerCase().replaceAll("_", " ")}</span>}
      {result ? (
        <span class="took">{duration(result.time - call.time)}</span>
      ) : (
        <span class="spinner" role="img" aria-label="Running" />
      )}
    </>
  );
  return (
    <Fold
      class={parent ? "tool inner" : "tool"}
      summary={summary}
      open={!parent && (name === "bash" || !!patch || !!pictured)}
    >
      {patch ? (
        <Diff patch={patch} path={String(path)} />
      ) : (
        <>
          <Arguments call={call.data} />
          {result ? <Outcome result={result} /> : <LiveOutput feed={feed} call={call.data} />}
        </>
      )}
    </Fold>
  );
}

function Arguments({ call }: { call: ToolCalled }) {
  const show = (text: string) => {
    const given = parseArguments(text);
    if (!given) return <Code text={text} />;
    if (call.name === "bash" && typeof given.command === "string") {
      return given.command.length > 60 || given.command.includes("\n") ? (
        <Code text={given.command} language="bash" />
      ) : null;
    }
    if (typeof given.code === "string") return <Code text={given.code} language="python" />;
    if (typeof given.plan === "string")
      return (
        <div class="padded">
          <Markdown text={given.plan} />
        </div>
      );
    return <Json value={given} />;
  };
  return (
    <Whole text={call.arguments} blob={call.blob}>
      {show}
    </Whole>
  );
}

function Outcome({ result }: { result: Result }) {
  return (
    <>
      {resultOf(result)?.content.map((block, index) =>
        block.type === "image" ? (
          <Picture key={index} image={block} />
        ) : (
          block.type === "text" && (
            <Whole key={index} text={block.text} blob={block.blob}>
              {(text) => <Output text={text} terminal={result.data.name === "bash"} />}
            </Whole>
          )
        ),
      )}
    </>
  );
}

function LiveOutput({ feed, call }: { feed: Feed; call: ToolCalled }) {
  const text = useStore(feed.live).output[callKey(call, call.call_id)];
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
