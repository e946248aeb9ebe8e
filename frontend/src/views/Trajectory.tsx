import { ExternalLink } from "lucide-preact";
import { memo } from "preact/compat";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { get, sessionPath } from "../data/api";
import { type Feed, itemsOf, type Log } from "../data/feed";
import { useLoad } from "../data/load";
import { go, linkTo } from "../data/route";
import { ownTime, type Span, type Turn, turnsOf } from "../data/spans";
import type { Entry } from "../data/types";
import { Scroller } from "../parts/Scroller";
import { cachedShare, count, duration, moment, sentTokens } from "../text/format";
import { inspect } from "./RequestView";

const LEGEND = { request: "Model", call: "Tool", asked: "Waiting for you", notice: "Other waits" };
/** A turn with more rows than this names its slowest. */
const AT_A_GLANCE = 12;

/** The window may begin in the middle of a turn, whose slowest step may lie before it. */
function useWholeTurns(id: string, entries: Entry[]) {
  const first = entries[0]?.seq ?? 0;
  const latest = useRef(first);
  latest.current = first;
  const known = useRef({ before: 0, outline: [] as Entry[] });
  const covers = ({ before, outline } = known.current) => (outline[0]?.seq ?? 0) <= first && first <= before;
  const { error } = useLoad(async () => {
    if (!first || covers()) return;
    const outline = await get<Entry[]>(sessionPath(id, "turn"), { before: first });
    if (first === latest.current) known.current = { before: first, outline };
  }, `${id} ${first}`);
  const outline = covers() ? known.current.outline : undefined;
  const turns = useMemo(
    () => turnsOf(itemsOf([...(outline ?? []).filter((entry) => entry.seq < first), ...entries])),
    [outline, entries],
  );
  return { turns, error };
}

export function Trajectory({ feed, log, uiUrl }: { feed: Feed; log: Log; uiUrl?: string }) {
  const { turns, error } = useWholeTurns(feed.id, log.entries);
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
      {error && <p class="banner trouble">The start of the first turn is missing. {error}</p>}
      <Scroller feed={feed} log={log} label="Trajectory">
        {turns.map((turn) => (
          <TurnChart
            key={turn.seq}
            id={feed.id}
            turn={turn}
            now={running && !log.detached ? now : 0}
            cut={!!turn.number && (!turn.began || (!turn.ending && !!log.detached))}
          />
        ))}
        {!turns.length && <p class="empty">No steps yet.</p>}
      </Scroller>
    </div>
  );
}

const labelOf = (span: Span) => (span.failed ? `${span.label} (failed)` : span.label);

/** Each turn has an axis of its own, since hours may pass between turns. `cut` says that rows are missing. */
function TurnChart({ id, turn, now, cut }: { id: string; turn: Turn; now: number; cut: boolean }) {
  const section = useRef<HTMLElement>(null);
  const start = turn.spans.reduce((earliest, span) => Math.min(earliest, span.from), Infinity);
  const end = turn.spans.reduce(
    (latest, span) => Math.max(latest, span.to ?? turn.ended ?? now, span.from),
    start + 1,
  );
  const rows = turn.spans.map((span, place) => ({ span, place, took: ownTime(span, end) }));
  const slowest = rows.toSorted((one, other) => other.took - one.took).slice(0, 3);
  const scale = { "--whole": end - start, "--slowest": slowest[0]?.took || 1 };
  const reveal = (place: number) => {
    const row = section.current?.querySelectorAll<HTMLElement>("button.span")[place];
    row?.scrollIntoView({ block: "center" });
    row?.focus({ preventScroll: true });
    row?.animate({ backgroundColor: ["var(--accent-wash)", "transparent"] }, 2500);
  };
  return (
    <section class="turn" ref={section} style={scale}>
      <header>
        <h2 title={moment(start)}>
          <b>{turn.number ? `Turn ${turn.number}` : "Between turns"}</b>
          <span class="gist">{turn.prompt?.slice(0, 300)}</span>
          {cut && <span class="badge">in part</span>}
          {turn.number && <span class={`badge ${turn.ending ?? "running"}`}>{turn.ending ?? "running"}</span>}
        </h2>
        {rows.length > AT_A_GLANCE && !cut && (
          <p class="slowest">
            <span class="hint">Slowest</span>
            {slowest.map(({ span, place, took }) => (
              <button type="button" key={span.key} onClick={() => reveal(place)}>
                <b>{duration(took)}</b>{" "}
                <span class="gist">
                  {span.step && `step ${span.step}: `}
                  {labelOf(span)}
                </span>
              </button>
            ))}
          </p>
        )}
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
      </header>
      {rows.map(({ span, took }) => (
        <Row
          key={span.key}
          id={id}
          span={span}
          at={span.from - start}
          length={(span.to ?? end) - span.from}
          took={took}
        />
      ))}
    </section>
  );
}

type RowProps = { id: string; span: Span; at: number; length: number; took: number };

const looksOf = ({ span, at, length, took }: RowProps) =>
  `${at} ${length} ${took} ${labelOf(span)} ${span.request}`;

/** The turn's scale is applied by the style sheet, so a row is not drawn again as the turn grows. */
const Row = memo(
  ({ id, span, at, length, took }: RowProps) => {
    const { kind, request, usage } = span;
    return (
      <button
        type="button"
        class={`span ${kind}`}
        style={{ "--at": at, "--length": length, "--took": took }}
        title={request ? "See the request" : span.label}
        onClick={() => (request ? inspect(...request) : go(linkTo(id, "chat", span.seq)))}
      >
        <span class="hint">{kind === "request" && span.step}</span>
        <span class="gist">{labelOf(span)}</span>
        <span class="track">
          <i class={`bar ${span.failed ? "failed" : kind}`} />
        </span>
        <span class="figure time">{duration(took)}</span>
        <span class="figure tokens">{usage && count(sentTokens(usage))}</span>
        <span class="figure tokens">{usage && cachedShare(usage)}</span>
        <span class="figure tokens">{usage && count(usage.output_tokens)}</span>
      </button>
    );
  },
  (one, other) => looksOf(one) === looksOf(other),
);
