import { ExternalLink } from "lucide-preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { textOf } from "../chat/Messages";
import { type Feed, itemsOf, type Log } from "../data/feed";
import { go, linkTo } from "../data/route";
import type { Item } from "../data/types";
import { Scroller } from "../parts/Scroller";
import { cachedShare, count, duration, moment, sentTokens } from "../text/format";
import { inspect } from "./RequestView";

const LEGEND = { request: "Model", call: "Tool", asked: "Waiting for you", notice: "Other waits" };

type Turn = { seq: number; number?: number; prompt?: string; ending?: string; ended?: number; spans: Item[] };

/** The window may begin in the middle of a turn. */
function turnsOf(items: Item[]) {
  let turn: Turn = { seq: -1, spans: [] };
  const turns = [turn];
  for (const item of items) {
    if (turn.ending || (item.kind === "turn" && !item.reason)) {
      turn = { seq: item.seq, spans: [] };
      turns.push(turn);
    }
    if (item.kind === "turn")
      Object.assign(turn, {
        number: item.number,
        ending: item.reason?.kind,
        ended: item.reason && item.time,
      });
    else if (item.kind === "said" && ["user", "agent"].includes(item.by))
      turn.prompt ??= textOf(item.content);
    else if (item.key && item.kind in LEGEND) turn.spans.push(item);
    if (item.kind === "request") turn.number ??= item.turn;
  }
  return turns.filter((each) => each.spans.length);
}

function labelOf(item: Item) {
  if (item.kind === "call") return `${item.name} ${item.subject ?? ""}`;
  if (item.kind === "asked") return `Waiting: ${item.title ?? ""}`;
  return item.kind === "notice" ? item.text : "Model";
}

export function Trajectory({ feed, log, uiUrl }: { feed: Feed; log: Log; uiUrl?: string }) {
  const turns = useMemo(() => turnsOf(itemsOf(log.entries)), [log.entries]);
  const [now, setNow] = useState(Date.now());
  const running = log.status?.status === "running";
  useEffect(() => {
    const timer = running ? setInterval(() => setNow(Date.now()), 1000) : undefined;
    return () => clearInterval(timer);
  }, [running]);
  return (
    <div class="trajectory">
      <div class="toolbar">
        {Object.entries(LEGEND).map(([kind, name]) => (
          <span key={kind} class="legend">
            <i class={`bar ${kind}`} />
            {name}
          </span>
        ))}
        {uiUrl && (
          <a class="button push" href={uiUrl} target="_blank" rel="noreferrer">
            Temporal UI <ExternalLink />
          </a>
        )}
      </div>
      <Scroller feed={feed} log={log} label="Trajectory">
        {turns.map((turn) => (
          <TurnChart key={turn.seq} id={feed.id} turn={turn} now={running && !log.detached ? now : 0} />
        ))}
        {!turns.length && <p class="empty">No steps yet.</p>}
      </Scroller>
    </div>
  );
}

/** Each turn has an axis of its own, since hours may pass between turns. */
function TurnChart({ id, turn, now }: { id: string; turn: Turn; now: number }) {
  const start = turn.spans[0]?.time ?? 0;
  const end = turn.spans.reduce(
    (latest, span) => Math.max(latest, span.ended ?? turn.ended ?? now, span.time),
    start + 1,
  );
  const share = (ms: number) => `${(100 * ms) / (end - start)}%`;
  return (
    <section class="turn">
      <h2 title={moment(start)}>
        <b>{turn.number ? `Turn ${turn.number}` : "Between turns"}</b>
        <span class="gist">{turn.prompt?.slice(0, 300)}</span>
        {turn.number && <span class={`badge ${turn.ending ?? "running"}`}>{turn.ending ?? "running"}</span>}
      </h2>
      <div class="span axis hint">
        <span>Step</span>
        <span />
        <span class="ticks">
          <span>0</span>
          <span>{duration((end - start) / 2)}</span>
          <span>{duration(end - start)}</span>
        </span>
        <span class="figure">Time</span>
        <span class="figure tokens">In</span>
        <span class="figure tokens">Cached</span>
        <span class="figure tokens">Out</span>
      </div>
      {turn.spans.map((span) => {
        const took = (span.ended ?? end) - span.time;
        const { step, usage, answered_at: reply } = span.kind === "request" ? span : {};
        const failed = span.tone === "error";
        return (
          <button
            type="button"
            key={`${span.seq} ${span.key}`}
            class={`span ${span.kind}`}
            title={reply ? "See the request" : labelOf(span)}
            onClick={() => (reply ? inspect(reply) : go(linkTo(id, "chat", span.seq)))}
          >
            <span class="hint">{step}</span>
            <span class="gist">
              {labelOf(span)}
              {failed && " (failed)"}
            </span>
            <span class="track">
              <i
                class={`bar ${failed ? "failed" : span.kind}`}
                style={{ left: share(span.time - start), width: share(took) }}
              />
            </span>
            <span class="figure">{duration(took)}</span>
            <span class="figure tokens">{usage && count(sentTokens(usage))}</span>
            <span class="figure tokens">{usage && cachedShare(usage)}</span>
            <span class="figure tokens">{usage && count(usage.output_tokens)}</span>
          </button>
        );
      })}
    </section>
  );
}
