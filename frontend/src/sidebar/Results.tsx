import { useState } from "preact/hooks";
import { ForkMark } from "../control/Fork";
import { get } from "../data/api";
import { useLoad } from "../data/load";
import { linkTo, revisit } from "../data/route";
import { census, type Listed, MAX_LISTED } from "../data/sessions";
import type { Hit } from "../data/types";
import { Button } from "../parts/Buttons";
import { hasEvery, spansOf, wordsOf } from "../text/finding";
import { plural } from "../text/format";
import { SessionLink } from "./SessionLink";
import { placeOf, whereIs } from "./Sessions";

const [NAMED, SESSIONS, FIRST_HITS, MORE_HITS] = [5, 10, 2, 20];

type Matches = { session: string; summary: Listed; total: number; hits: Hit[] };
type Found = { q: string; total: number; sessions: Matches[] };
type Asked = { q: string; limit?: number; hits: number; session?: string };

/** It asks again when a session comes or goes. The answer names its query, since an old one stays in view. */
const useSearch = (asked: Asked | undefined, delay = 0) =>
  useLoad(
    async () => asked && { ...(await get<Found>("/search/sessions", asked)), q: asked.q },
    JSON.stringify([asked, census()]),
    delay,
  );

/** How many of something to show. A new query starts again at `first`. */
function useCount(query: string, first: number): [number, (more: number) => void] {
  const [chosen, choose] = useState({ query, count: first });
  const count = chosen.query === query ? chosen.count : first;
  return [count, (more) => choose({ query, count: Math.min(count + more, MAX_LISTED) })];
}

export function Results({ query, all }: { query: string; all: Listed[] }) {
  const [limit, addSessions] = useCount(query, SESSIONS);
  const [shown, addNamed] = useCount(query, NAMED);
  const { value: found, error } = useSearch({ q: query, limit, hits: FIRST_HITS }, 200);
  const words = wordsOf(query);
  const named = all.filter((each) => hasEvery(`${each.title} ${each.id} ${placeOf(each)}`, words));
  return (
    <>
      {named.slice(0, shown).map((session) => (
        <SessionLink key={session.id} session={session} where={whereIs(all, session)} />
      ))}
      <More left={named.length - shown} noun="session" onClick={() => addNamed(MAX_LISTED)} />
      {!!found?.total && <h2>In the messages of {plural(found.total, "session")}</h2>}
      {found?.sessions.map((matches) => (
        <Group key={`${matches.session} ${found.q}`} query={found.q} first={matches} all={all} />
      ))}
      <More left={(found?.total ?? 0) - limit} noun="session" onClick={() => addSessions(2 * SESSIONS)} />
      {(error || (found && !found.total && !named.length)) && (
        <p class="empty">{error ?? "Nothing matches."}</p>
      )}
    </>
  );
}

function Group({ query, first, all }: { query: string; first: Matches; all: Listed[] }) {
  const [count, addHits] = useCount(query, FIRST_HITS);
  const { session, summary } = first;
  const more = useSearch(count > FIRST_HITS ? { q: query, session, hits: count } : undefined);
  const { total, hits } = more.value?.sessions[0] ?? first;
  return (
    <section class="matches" aria-label={summary.title || session}>
      <h3 class="entry">
        <span class="stacked">
          <span class="gist">{summary.title || session}</span>
          <span class="gist hint">{whereIs(all, summary)}</span>
        </span>
        <ForkMark header={summary.header} />
        <span class="badge" title={plural(total, "message")}>
          {total.toLocaleString("en")}
        </span>
      </h3>
      {hits.map((hit) => (
        <a key={hit.seq} class="hit" href={linkTo(session, "chat", hit.seq, query)} onClick={revisit}>
          {hit.dropped && <span class="badge">Dropped by a rewind</span>}
          <span class="hint">{marked(hit.snippet, wordsOf(query))}</span>
        </a>
      ))}
      {more.error && <p class="empty">{more.error}</p>}
      <More left={total - hits.length} noun="hit" onClick={() => addHits(Math.max(count, MORE_HITS))} />
    </section>
  );
}

const More = ({ left, noun, onClick }: { left: number; noun: string; onClick: () => void }) =>
  left > 0 ? (
    <Button class="quiet more" onClick={onClick}>
      {plural(left, `more ${noun}`)}
    </Button>
  ) : null;

function marked(text: string, words: string[]) {
  const edges = [0, ...spansOf(text, words).flat(), text.length];
  const parts = edges.slice(1).map((stop, index) => text.slice(edges[index], stop));
  return parts.map((part, index) => (index % 2 ? <mark key={index}>{part}</mark> : part));
}
