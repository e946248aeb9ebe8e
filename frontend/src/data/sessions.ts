import { get } from "./api";
import { Store } from "./store";
import type { Summary } from "./types";

const PAGE = 200;
const MAX_LISTED = 5000;

export const sessions = new Store<Summary[] | undefined>(undefined);
let limit = PAGE;

/** A failure keeps the old list. The open session says when the server is away. */
export const refreshSessions = () =>
  get<Summary[]>("/sessions", { limit }).then(
    (listed) => sessions.set(listed),
    () => {},
  );

export const hasMoreSessions = () => limit < MAX_LISTED && (sessions.value?.length ?? 0) >= limit;

export function listMoreSessions() {
  limit += PAGE;
  return refreshSessions();
}

/** Polled, because a browser allows an origin only six connections, across all its tabs. */
export async function watchSessions() {
  await refreshSessions();
  setTimeout(watchSessions, document.hidden ? 10_000 : 2000);
}

export const isSubagent = (session: Summary) => session.header.origin === "subagent";

export const childrenOf = (all: Summary[], id: string) =>
  all
    .filter((session) => isSubagent(session) && session.header.parent_session === id)
    .sort((a, b) => a.header.created_at - b.header.created_at);

export type State = "waiting" | "running" | "failed" | "idle" | "closed";

export function stateOf(session: Pick<Summary, "phase" | "last_reason">, waiting: boolean): State {
  if (waiting) return "waiting";
  if (session.phase !== "idle" && session.phase !== "closed") return "running";
  return ["error", "blocked"].includes(session.last_reason?.kind ?? "") ? "failed" : session.phase;
}
