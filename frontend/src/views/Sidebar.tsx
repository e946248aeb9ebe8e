import { Folder, Menu, Monitor, Moon, Plus, Search, SquarePen, Sun } from "lucide-preact";
import { useState } from "preact/hooks";
import { ForkMark } from "../control/Fork";
import { get, withQuery } from "../data/api";
import { useLoad } from "../data/load";
import { linkTo, route } from "../data/route";
import {
  childrenOf,
  hasMoreSessions,
  isSubagent,
  listMoreSessions,
  sessions,
  stateOf,
} from "../data/sessions";
import { Store, useStore } from "../data/store";
import { nextTheme, theme } from "../data/theme";
import type { Hit, Summary } from "../data/types";
import { Button, IconButton } from "../parts/Buttons";
import { StateMark } from "../parts/StateMark";
import { age, lastPart } from "../text/format";

/** On a narrow screen the sidebar is a drawer. */
export const drawer = new Store(false);
route.subscribe(() => drawer.set(false));

const THEME_ICONS = { system: Monitor, light: Sun, dark: Moon };

export const MenuButton = () => (
  <IconButton icon={Menu} label="Sessions" class="menu" onClick={() => drawer.set(true)} />
);

export function Sidebar() {
  const [all, open, scheme] = [useStore(sessions), useStore(drawer), useStore(theme)];
  const [query, setQuery] = useState("");
  return (
    <>
      {open && (
        <button type="button" class="scrim" aria-label="Close the list" onClick={() => drawer.set(false)} />
      )}
      <nav class={open ? "sidebar open" : "sidebar"} aria-label="Sessions">
        <header>
          <img src="icon.svg" alt="" />
          <b>Perdure</b>
          <IconButton icon={THEME_ICONS[scheme]} label={`Theme: ${scheme}`} onClick={nextTheme} />
        </header>
        <a class="button" href="#/">
          <SquarePen /> New session
        </a>
        <label class="search">
          <Search />
          <input
            id="search"
            type="search"
            aria-label="Search"
            placeholder="Search"
            maxLength={500}
            value={query}
            onInput={(event) => setQuery(event.currentTarget.value)}
          />
        </label>
        <div class="sessions">
          {query.trim() ? <Results query={query.trim()} all={all ?? []} /> : all && <Workspaces all={all} />}
        </div>
      </nav>
    </>
  );
}

function Workspaces({ all }: { all: Summary[] }) {
  const listed = new Set(all.map((session) => session.id));
  const roots = all.filter(
    (session) => !(isSubagent(session) && listed.has(session.header.parent_session ?? "")),
  );
  const groups = new Map<string, Summary[]>();
  for (const session of roots) {
    const place = [session.workspace, session.cwd].filter(Boolean).join(":");
    groups.set(place, [...(groups.get(place) ?? []), session]);
  }
  return (
    <>
      {[...groups].map(([place, members]) => (
        <section key={place}>
          <h2 title={place}>
            <Folder />
            <span class="gist">{lastPart(place)}</span>
            {!members[0]?.workspace && (
              <a
                class="icon-button"
                href={withQuery("#/", { cwd: place })}
                aria-label={`New session in ${place}`}
              >
                <Plus />
              </a>
            )}
          </h2>
          {members.map((session) => (
            <SessionLink key={session.id} session={session} />
          ))}
        </section>
      ))}
      {!all.length && <p class="empty">No sessions yet.</p>}
      {hasMoreSessions() && (
        <Button class="quiet more" onClick={listMoreSessions}>
          Show older sessions
        </Button>
      )}
    </>
  );
}

export function SessionLink({ session }: { session: Summary }) {
  const current = useStore(route).id === session.id;
  return (
    <a
      class="session-link"
      href={linkTo(session.id)}
      aria-current={current ? "page" : undefined}
      title={session.title}
    >
      <StateMark state={stateOf(session, session.waiting)} />
      <span class="gist">{session.title || session.id}</span>
      <ForkMark header={session.header} />
      {session.waiting ? (
        <span class="badge waiting">Needs you</span>
      ) : (
        <span class="hint">{age(session.updated_at)}</span>
      )}
    </a>
  );
}

export function SubagentTree({ all, id }: { all: Summary[]; id: string }) {
  return (
    <ul class="tree">
      {childrenOf(all, id).map((child) => (
        <li key={child.id}>
          <SessionLink session={child} />
          <SubagentTree all={all} id={child.id} />
        </li>
      ))}
    </ul>
  );
}

const HitTitle = ({ id, session }: { id: string; session?: Summary }) => (
  <span class="entry">
    <span class="gist">{session?.title || id}</span>
    <ForkMark header={session?.header} />
  </span>
);

function Results({ query, all }: { query: string; all: Summary[] }) {
  const { value: hits, error } = useLoad(() => get<Hit[]>("/search", { q: query }), query, 200);
  const named = all.filter(({ title, id, cwd }) =>
    `${title} ${id} ${cwd}`.toLowerCase().includes(query.toLowerCase()),
  );
  return (
    <>
      {named.map((session) => (
        <SessionLink key={session.id} session={session} />
      ))}
      {!!hits?.length && <h2>In messages</h2>}
      {hits?.map((hit) => (
        <a key={`${hit.session} ${hit.seq}`} class="hit" href={linkTo(hit.session, "chat", hit.seq)}>
          <HitTitle id={hit.session} session={all.find(({ id }) => id === hit.session)} />
          <span class="hint">{hit.snippet}</span>
        </a>
      ))}
      {(error || (hits && !hits.length && !named.length)) && (
        <p class="empty">{error ?? "Nothing matches."}</p>
      )}
    </>
  );
}
