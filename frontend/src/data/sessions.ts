import { get } from "./api";
import { Store } from "./store";
import type { Status, Summary } from "./types";

const PAGE = 200;
export const MAX_LISTED = 5000;
const BUSY_STAGES = ["starting", "working", "checking", "preparing", "running", "applying", "clearing"];

/** `folder` is as much of its path as tells it from the other folders. `busy` is work between turns. */
export type Listed = Summary & { folder?: string; question?: string; busy?: boolean };

/** The latest sessions, and all that wait for a person. */
export const sessions = new Store<Listed[] | undefined>(undefined);
let [limit, total, asked, answered] = [PAGE, 0, 0, 0];

/** A failure keeps the old list, and so does an answer that a later one has overtaken. */
export function refreshSessions() {
  const number = ++asked;
  return get<{ total: number; sessions: Listed[] }>("/overview", { limit }).then(
    (overview) => {
      if (number < answered) return;
      [answered, total] = [number, overview.total];
      sessions.set(overview.sessions);
    },
    () => {},
  );
}

export const hasMoreSessions = () => limit < MAX_LISTED && (sessions.value?.length ?? 0) < total;

/** Changes when a session comes or goes. */
export const census = () => `${total} ${sessions.value?.map(({ id }) => id).sort()}`;

export function listMoreSessions() {
  limit += PAGE;
  return refreshSessions();
}

/** Polled, because a browser allows an origin only six connections, across all its tabs. */
export async function watchSessions() {
  await refreshSessions();
  setTimeout(watchSessions, document.hidden ? 10_000 : 2000);
}
document.addEventListener("visibilitychange", () => document.hidden || refreshSessions());

export const isSubagent = (session: Summary) => session.header.origin === "subagent";

/** A later session that has taken the id of a deleted parent is none. */
const isChildOf = (parent: Summary, child: Summary) =>
  isSubagent(child) &&
  child.header.parent_session === parent.id &&
  parent.header.created_at <= child.header.created_at;

export const parentOf = (all: Listed[], session: Summary) =>
  isSubagent(session) ? all.find((each) => isChildOf(each, session)) : undefined;

export function childrenOf(all: Listed[], id: string) {
  const parent = all.find((session) => session.id === id);
  return all
    .filter((session) => parent && isChildOf(parent, session))
    .sort((a, b) => a.header.created_at - b.header.created_at);
}

export type State = "waiting" | "running" | "failed" | "idle" | "closed";

/** As `stateOf` has it for the same session in the list. */
export function stateOfStatus(status: Status): State {
  const { ship, attempts } = status.plugins as { ship?: { stage: string }; attempts?: { stage: string } };
  const stages = ["idle", "closed"].includes(status.phase) ? [ship?.stage, attempts?.stage] : [];
  const waiting = stages.includes("stopped") || stages.includes("undecided");
  const busy = stages.some((stage) => BUSY_STAGES.includes(stage ?? ""));
  return stateOf({ ...status, busy }, waiting || !!status.questions.length);
}

export function stateOf(session: Pick<Listed, "phase" | "last_reason" | "busy">, waiting: boolean): State {
  if (waiting) return "waiting";
  if (session.busy || (session.phase !== "idle" && session.phase !== "closed")) return "running";
  return ["error", "blocked"].includes(session.last_reason?.kind ?? "") ? "failed" : session.phase;
}
