import { ExternalLink } from "lucide-preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import type { Feed, Log } from "../data/feed";
import { go, linkTo } from "../data/route";
import { type Span, type Turn, turnsOf } from "../data/timeline";
import { Scroller } from "../parts/Scroller";
import { cachedShare, count, duration, moment, sentTokens } from "../text/format";
import { inspect } from "./RequestView";

const LEGEND = {
  model: "Model",
  tool: "Tool",
  person: "Waiting for you",
  retry: "Retry",
  compaction: "Compaction",
};

export function Trajectory({ feed, log, uiUrl }: { feed: Feed; log: Log; uiUrl?: string }) {
  const turns = useMemo(() => turnsOf(log.events), [log.events]);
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
  const start = turn.spans[0]?.start ?? 0;
  const end = turn.spans.reduce((latest, span) => Math.max(latest, span.end ?? now, span.start), start + 1);
  const share = (ms: number) => `${(100 * ms) / (end - start)}%`;
  const open = (span: Span) => (span.reply ? inspect(span.reply) : go(linkTo(id, "chat", span.seq)));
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
        const took = (span.end ?? end) - span.start;
        return (
          <button
            type="button"
            key={span.seq}
            class={`span ${span.kind}`}
            title={span.reply ? "See the request" : span.label}
            onClick={() => open(span)}
          >
            <span class="hint">{span.step}</span>
            <span class="gist">
              {span.label}
              {span.failed && " (failed)"}
            </span>
            <span class="track">
              <i
                class={`bar ${span.failed ? "failed" : span.kind}`}
                style={{ left: share(span.start - start), width: share(took) }}
              />
            </span>
            <span class="figure">{duration(took)}</span>
            <span class="figure tokens">{span.usage && count(sentTokens(span.usage))}</span>
            <span class="figure tokens">{span.usage && cachedShare(span.usage)}</span>
            <span class="figure tokens">{span.usage && count(span.usage.output_tokens)}</span>
          </button>
        );
      })}
    </section>
  );
}
