import {
  CircleAlert,
  CircleStop,
  FoldVertical,
  GitFork,
  Info,
  type LucideIcon,
  MessageCircleQuestion,
  Puzzle,
  RotateCw,
  SquareSlash,
} from "lucide-preact";
import type { ComponentChildren } from "preact";
import { memo } from "preact/compat";
import { CHOICE_OUTCOMES } from "../control/QuestionCard";
import type { Feed } from "../data/feed";
import type { Row } from "../data/transcript";
import type { Answer, AnyEvent, EndReason } from "../data/types";
import { Fold } from "../parts/Fold";
import { Code, Json, Markdown } from "../parts/Markdown";
import { count, duration } from "../text/format";
import { Discarded } from "./Discarded";
import { AssistantMessage, textOf, UserMessage } from "./Messages";
import { ToolCard } from "./ToolCard";

const ENDINGS: Record<string, string> = {
  aborted: "Stopped.",
  interrupted: "The turn was interrupted.",
  "max-tokens": "The reply reached the model's output limit.",
  blocked: "The turn was blocked.",
  error: "The turn failed.",
};

export const RowView = memo(({ feed, ...row }: Row & { feed: Feed }) => (
  <div class="row" data-seq={row.event.seq}>
    {show(feed, row)}
  </div>
));

function show(feed: Feed, { event, outcome }: Row) {
  switch (event.type) {
    case "user/message":
      return <UserMessage id={feed.id} event={event} />;
    case "assistant/message":
      return <AssistantMessage id={feed.id} event={event} />;
    case "tool/call":
      return (
        <ToolCard feed={feed} call={event} result={outcome?.type === "tool/result" ? outcome : undefined} />
      );
    case "agent/inbox/discarded":
      return <Discarded id={feed.id} event={event} />;
    case "turn/end":
      return <Ending reason={event.data.reason} />;
    case "turn/answer":
      return event.data.content.length ? <Code text={textOf(event.data.content)} language="json" /> : null;
    case "person/asked":
      return outcome?.type === "person/answered" ? (
        <Note icon={MessageCircleQuestion}>
          {event.data.title} <b>{describeAnswer(outcome.data.answer)}</b>
        </Note>
      ) : null;
    case "command/run": {
      const done = outcome?.type === "command/done" ? outcome.data : undefined;
      return (
        <Note icon={SquareSlash} failed={done?.kind === "error"}>
          <b>
            /{event.data.name} {event.data.args}
          </b>
          {done?.text && `\n${done.text}`}
        </Note>
      );
    }
    case "llm/retry":
      return (
        <Note icon={RotateCw}>
          Retry {event.data.retry} after {duration(event.data.delay_ms)}: {event.data.failure.message}
        </Note>
      );
    case "compaction/start": {
      const end = outcome?.type === "compaction/end" ? outcome.data : undefined;
      if (end?.error)
        return (
          <Note icon={FoldVertical} failed>
            Compaction failed: {end.error}
          </Note>
        );
      if (!end?.tokens)
        return <Note icon={FoldVertical}>{end ? "Compaction was cancelled." : "Compacting…"}</Note>;
      return (
        <Note icon={FoldVertical}>
          Compacted the context from {count(event.data.tokens)} to {count(end.tokens)} tokens.
        </Note>
      );
    }
    case "compaction/summary":
      return (
        <Fold
          class="aside"
          summary={
            <>
              <FoldVertical />
              <b>Summary so far</b>
            </>
          }
        >
          <Markdown text={textOf(event.data.content)} />
        </Fold>
      );
    case "agent/notice":
    case "workflow/phase":
    case "workflow/log":
      return <Note icon={Info}>{event.data.text}</Note>;
    case "agent/signal-rejected":
      return (
        <Note icon={CircleAlert} failed>
          “{event.data.signal}” was rejected: {event.data.reason}
        </Note>
      );
    case "output/rejected":
      return (
        <Note icon={CircleAlert}>The answer does not fit the schema: {event.data.problems.join("; ")}</Note>
      );

    case "session/end-seed":
      return event.data.inherited ? <Note icon={GitFork}>Forked here.</Note> : null;
    case "session/closed":
      return <Note icon={CircleStop}>Closed. A message resumes it.</Note>;
    default:
      return <Unknown event={event} />;
  }
}

function Note({
  icon: Icon,
  failed,
  children,
}: {
  icon: LucideIcon;
  failed?: boolean;
  children: ComponentChildren;
}) {
  return (
    <div class={failed ? "note failed" : "note"}>
      <Icon />
      <span class="plain">{children}</span>
    </div>
  );
}

function Ending({ reason }: { reason: EndReason }) {
  const failed = reason.kind === "error" || reason.kind === "blocked";
  if (!ENDINGS[reason.kind]) return null;
  return (
    <Note icon={failed ? CircleAlert : CircleStop} failed={failed}>
      <b>{ENDINGS[reason.kind]}</b> {reason.failure?.message ?? reason.reason}
    </Note>
  );
}

function Unknown({ event }: { event: AnyEvent }) {
  return (
    <Fold
      class="aside"
      summary={
        <>
          <Puzzle />
          <b>{event.type}</b>
        </>
      }
    >
      <Json value={event.data} />
    </Fold>
  );
}

function describeAnswer(answer?: Answer) {
  if (!answer) return "Withdrawn";
  const choice = answer.choice && (CHOICE_OUTCOMES[answer.choice] ?? answer.choice);
  return [choice, answer.text, ...Object.values(answer.values ?? {}).flat()].filter(Boolean).join(" · ");
}
