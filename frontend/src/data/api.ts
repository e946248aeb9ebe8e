import { Store } from "./store";

export class ApiError extends Error {
  constructor(
    message: string,
    readonly code: string,
  ) {
    super(message);
  }
}

/** Whether the server refused our token. Another tab may bring a new one at any time. */
export const locked = new Store(false);

type Query = Record<string, string | number | boolean | undefined>;

export function withQuery(path: string, query: Query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return given.length ? `${path}?${new URLSearchParams(given.map(([k, v]) => [k, String(v)]))}` : path;
}

export const sessionPath = (id: string, ...parts: string[]) =>
  `/sessions/${[id, ...parts].map(encodeURIComponent).join("/")}`;

/** A token from an address is this tab's alone until the server accepts it, since it may be an old one. */
export const offerToken = (token: string) => sessionStorage.setItem("token", token);

const currentToken = () => sessionStorage.getItem("token") ?? localStorage.getItem("token");

export async function request(path: string, init: RequestInit = {}): Promise<Response> {
  const token = currentToken();
  const headers = { ...init.headers, Authorization: `Bearer ${token}` };
  const response = await fetch(`/api${path}`, { ...init, headers }).catch(() => {
    throw new ApiError("The server does not answer. Is `perdure web` still running?", "OFFLINE");
  });
  const refused = response.status === 401;
  if (token && token === sessionStorage.getItem("token") && (response.ok || refused)) {
    if (response.ok) localStorage.setItem("token", token);
    sessionStorage.removeItem("token");
  }
  if (refused && currentToken() !== token) return request(path, init);
  if (locked.value !== refused) locked.set(refused);
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new ApiError(error?.message ?? `The server answered ${response.status}.`, error?.code ?? "SERVER");
}

export async function get<T>(path: string, query?: Query): Promise<T> {
  return (await request(withQuery(path, query))).json();
}

export async function send<T = void>(path: string, body: object = {}, method = "POST"): Promise<T> {
  const headers = { "Content-Type": "application/json" };
  const response = await request(path, { method, headers, body: JSON.stringify(body) });
  return response.status === 204 ? (undefined as T) : response.json();
}

export async function download(path: string, name: string) {
  const data = await (await request(path)).arrayBuffer();
  const href = URL.createObjectURL(new Blob([data], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
