/** Reading a request's body for people, whichever protocol it is in. What is not understood stays JSON. */

type Fields = Record<string, unknown>;
export type Part = { kind: "text" | "reasoning" | "data"; text: string } | { kind: "image"; data: string };
export type Section = { name: string; gist?: string; value: unknown; parts?: Part[] };

const isFields = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && !Array.isArray(value);
const textual = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value));

export function sectionsOf(body: string): Section[] {
  const parsed = parse(body);
  if (!isFields(parsed)) return [{ name: "body", value: body, parts: [{ kind: "text", text: body }] }];
  const list = Array.isArray(parsed.input) ? "input" : "messages";
  const { [list]: messages, tools, system, ...settings } = parsed;
  const entries: unknown[] = messages === undefined ? [] : [messages].flat();
  return [
    { name: "settings", gist: textual(settings.model), value: settings },
    ...(tools ? [{ name: "tools", gist: [tools].flat().map(nameOf).join(", "), value: tools }] : []),
    ...(system ? [{ name: "system", value: system, parts: partsOf(system) }] : []),
    ...entries.map((value) => ({ name: roleOf(value), value, parts: partsOf(value) })),
  ];
}

function parse(body: string): unknown {
  try {
    return JSON.parse(body);
  } catch {
    return undefined;
  }
}

const nameOf = (tool: unknown): string =>
  isFields(tool) ? (tool.function ? nameOf(tool.function) : textual(tool.name ?? tool.type)) : "";

function roleOf(entry: unknown) {
  const name = isFields(entry) ? textual(entry.role ?? entry.type ?? "message") : "message";
  return { function_call: "call", function_call_output: "result" }[name] ?? name;
}

const THOUGHTS = ["reasoning_content", "reasoning", "thinking", "summary"];
const HOLDERS = ["text", "content", "output", "tool_calls", "function"];

function partsOf(value: unknown, kind: "text" | "reasoning" = "text"): Part[] {
  if (value === undefined || value === null || value === "") return [];
  if (Array.isArray(value)) return value.flatMap((each) => partsOf(each, kind));
  if (!isFields(value)) return [{ kind, text: textual(value) }];
  const image = isFields(value.image_url) ? value.image_url.url : value.image_url;
  const data = typeof image === "string" ? /^data:[^,]*;base64,(.*)/s.exec(image)?.[1] : undefined;
  const source = data ?? (value.type === "image" && isFields(value.source) ? value.source.data : undefined);
  if (typeof source === "string") return [{ kind: "image", data: source }];
  const given = value.arguments ?? value.input;
  if (value.name && given !== undefined) return [{ kind, text: `${value.name}(${textual(given)})` }];
  const parts: Part[] = [
    ...THOUGHTS.flatMap((name) => partsOf(value[name], "reasoning")),
    ...HOLDERS.flatMap((name) => partsOf(value[name], kind)),
    ...[value.images ?? []].flat().map((each): Part => ({ kind: "image", data: textual(each) })),
  ];
  return parts.length ? parts : [{ kind: "data", text: JSON.stringify(value) }];
}
