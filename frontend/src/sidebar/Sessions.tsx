import { Folder, Plus } from "lucide-preact";
import { useState } from "preact/hooks";
import { withQuery } from "../data/api";
import {
  hasMoreSessions,
  isSubagent,
  type Listed,
  listMoreSessions,
  parentOf,
  type State,
  stateOf,
} from "../data/sessions";
import { Button } from "../parts/Buttons";
import { STATE_NAMES } from "../parts/StateMark";
import { SessionLink } from "./SessionLink";

const FILTERS: State[] = ["waiting", "running", "failed"];

export const placeOf = (session: Listed) => [session.workspace, session.cwd].filter(Boolean).join(":");

/** Its folder and, for a subagent, whose it is. */
export function whereIs(all: Listed[], session: Listed) {
  const parent = parentOf(all, session);
  const role = isSubagent(session) && (parent ? `subagent of ${parent.title || parent.id}` : "subagent");
  const place = placeOf(session);
  return [all.find((each) => placeOf(each) === place)?.folder ?? place, role].filter(Boolean).join(" · ");
}

/** Those that wait for a person, and then the others by folder. */
export function Sessions({ all }: { all: Listed[] }) {
  const [filter, setFilter] = useState<State>();
  const inState = (state: State) => all.filter((session) => stateOf(session, session.waiting) === state);
  const waiting = filter && filter !== "waiting" ? [] : inState("waiting");
  const others = (filter ? inState(filter) : all.filter((session) => !parentOf(all, session))).filter(
    (session) => !session.waiting,
  );
  const groups = new Map<string, Listed[]>(others.map((session) => [placeOf(session), []]));
  for (const session of others) groups.get(placeOf(session))?.push(session);
  return (
    <>
      {!!all.length && (
        <fieldset class="filters" aria-label="Show only">
          {FILTERS.map((state) => (
            <button
              key={state}
              type="button"
              aria-pressed={state === filter}
              onClick={() => setFilter(state === filter ? undefined : state)}
            >
              {STATE_NAMES[state]} <b>{inState(state).length || ""}</b>
            </button>
          ))}
        </fieldset>
      )}
      {!!waiting.length && (
        <section class="needs-you" aria-label="Sessions that need you">
          <h2>Needs you</h2>
          {waiting.map((session) => (
            <SessionLink
              key={session.id}
              session={session}
              where={whereIs(all, session)}
              below={session.question}
            />
          ))}
        </section>
      )}
      {[...groups].map(([place, members]) => (
        <section key={place}>
          <h2 title={place}>
            <Folder />
            <span class="gist path">
              <bdi>{members[0]?.folder}</bdi>
            </span>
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
      {!waiting.length && !others.length && (
        <p class="empty">{all.length ? "No session is in that state." : "No sessions yet."}</p>
      )}
      {hasMoreSessions() && filter !== "waiting" && (
        <Button class="quiet more" onClick={listMoreSessions}>
          Show older sessions
        </Button>
      )}
    </>
  );
}
