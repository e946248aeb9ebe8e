import { Wrench } from "lucide-preact";
import { useMemo } from "preact/hooks";
import { QuestionCard } from "../control/QuestionCard";
import { type Feed, itemsOf, type Log } from "../data/feed";
import { route } from "../data/route";
import { useStore } from "../data/store";
import type { Status } from "../data/types";
import { Markdown } from "../parts/Markdown";
import { Scroller } from "../parts/Scroller";
import { wordsOf } from "../text/finding";
import { count } from "../text/format";
import { Reasoning } from "./Messages";
import { Rows } from "./Rows";
import { isRow } from "./RowView";
import { rowsShowing } from "./sought";

export function Chat({ feed, log, status, at }: { feed: Feed; log: Log; status: Status; at?: number }) {
  const rows = useMemo(() => itemsOf(log.entries).filter(isRow), [log.entries]);
  const here = useStore(route);
  const visit = useMemo(() => ({ words: wordsOf(here.find ?? "") }), [here]);
  const sought = useMemo(
    () => (at === undefined ? [] : rowsShowing(log.entries, rows, at, visit.words)),
    [rows, at, visit],
  );
  const thinking = status.status === "running" && !rows.some((row) => row.kind === "call" && !row.ended);
  return (
    <Scroller feed={feed} log={log} at={at} visit={visit} label="Conversation">
      <Rows feed={feed} rows={rows} at={at} visit={visit} sought={sought} />
      {!rows.length && !status.turn && <p class="empty">Nothing has been said yet.</p>}
      {!log.detached && <LiveReply feed={feed} expected={thinking && !log.trouble} />}
      {status.questions.map((question) => (
        <QuestionCard key={question.id} id={feed.id} question={question} />
      ))}
    </Scroller>
  );
}

function LiveReply({ feed, expected }: { feed: Feed; expected: boolean }) {
  const { reply } = useStore(feed.live);
  if (!reply.length)
    return expected ? (
      <div class="row waiting-dots" role="status" aria-label="Working">
        <i />
        <i />
        <i />
      </div>
    ) : null;
  return (
    <div class="row live">
      {reply.map((block, index) =>
        block.kind === "text" ? (
          <div key={index} class="message assistant">
            <Markdown text={block.text} />
          </div>
        ) : block.kind === "reasoning" ? (
          <Reasoning key={index} text={block.text} live={index === reply.length - 1} />
        ) : (
          <div key={index} class="note">
            <Wrench />
            <span>
              <b>{block.name}</b> {count(block.text.length)} characters so far
            </span>
          </div>
        ),
      )}
    </div>
  );
}
