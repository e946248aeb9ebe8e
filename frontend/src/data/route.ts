import { offerToken, withQuery } from "./api";
import { Store } from "./store";

const VIEWS = ["chat", "attempts", "changes", "terminals", "trajectory"] as const;
export type View = (typeof VIEWS)[number];
export type Route = { id?: string; view: View; at?: number; find?: string; cwd?: string; settings: boolean };

/** `at` is the seq of an event to show, and `find` has the words to mark in it. */
export const linkTo = (id: string, view: View = "chat", at?: number, find?: string) =>
  withQuery(`#/s/${encodeURIComponent(id)}${view === "chat" ? "" : `/${view}`}`, { at, find });

export function go(link: string) {
  location.hash = link;
}

/** A token in the address moves to this origin's storage, and out of sight. */
function read(): Route {
  const [path = "", search] = location.hash.slice(1).split("?");
  const query = new URLSearchParams(search);
  const token = query.get("token");
  if (token) {
    offerToken(token);
    history.replaceState(null, "", `#${path}`);
  }
  const [, , id, view] = path.split("/");
  const at = query.get("at") ?? "";
  return {
    id: id ? (new URLSearchParams(`id=${id.replaceAll("+", "%2B")}`).get("id") ?? id) : undefined,
    view: VIEWS.find((each) => each === view) ?? "chat",
    at: /^\d{1,15}$/.test(at) ? Number(at) : undefined,
    find: query.get("find") ?? undefined,
    settings: path === "/settings",
    cwd: query.get("cwd") ?? undefined,
  };
}

export const route = new Store(read());
addEventListener("hashchange", () => route.set(read()));

/** For a link's click. To follow one to where the page already is changes no address, but counts too. */
export function revisit({ currentTarget: link }: { currentTarget: HTMLAnchorElement }) {
  if (link.href === location.href) route.set(read());
}
