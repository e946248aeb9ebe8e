const TELLING = ["command", "pattern", "description", "file_path", "path", "url", "name", "objective"];

/** A model's arguments need not be valid JSON. */
export function parseArguments(text: string): Record<string, unknown> | undefined {
  try {
    const parsed = JSON.parse(text);
    return parsed && typeof parsed === "object" && !Array.isArray(parsed) ? parsed : undefined;
  } catch {
    return undefined;
  }
}

/** The todo in progress, or the first question. */
function current({ todos, questions }: Record<string, unknown>): unknown {
  if (Array.isArray(todos)) return todos.find((todo) => todo?.status === "in_progress")?.content;
  return Array.isArray(questions) ? questions[0]?.question : undefined;
}

/** The one argument that best says what a call does, on one line. */
export function summarize(text: string): string {
  const given = parseArguments(text) ?? {};
  const values = [...TELLING.map((name) => given[name]), current(given), ...Object.values(given)];
  const found = values.find((value): value is string => typeof value === "string" && !!value.trim());
  return (found ?? "").slice(0, 300).replace(/\s+/g, " ");
}
