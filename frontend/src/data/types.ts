/** The server's JSON, as far as the front end reads it. The Python records in core/ define it. */

export type BlobRef = { digest: string; size: number };
export type TextBlock = { type: "text"; text: string; blob?: BlobRef };
export type ImageBlock = { type: "image"; media_type: string; blob: BlobRef };
export type Block =
  | TextBlock
  | ImageBlock
  | { type: "reasoning"; text: string; blob?: BlobRef }
  | { type: "tool-call"; id: string; name: string; arguments: string }
  | { type: "tool-result"; call_id: string; content: Block[]; is_error: boolean };
export type Message = { id: string; role: string; content: Block[]; source: { kind: string; name?: string } };

export type Usage = {
  input_tokens: number;
  output_tokens: number;
  cache_read_tokens?: number;
  cache_write_tokens?: number;
};
export type Failure = { message: string; code: string };
export type EndReason = { kind: string; reason?: string; code?: string; failure?: Failure };
export type Target = "next-turn" | "next-step";

export type Field = {
  id: string;
  question: string;
  header?: string;
  options?: { label: string; description?: string }[];
  multi_select?: boolean;
};
export type Question = {
  id: string;
  kind: string;
  title: string;
  detail?: string;
  choices?: string[];
  form?: { questions?: Field[] };
};
export type Answer = { choice?: string; text?: string; values?: Record<string, string | string[]> };

export type Options = {
  cwd?: string;
  model?: string;
  base_url?: string;
  effort?: string;
  preset?: string;
  permission?: string;
  worktree?: boolean;
};
export type SessionHeader = { id: string; created_at: number; parent_session?: string; origin?: string };

type InStep = { turn: number; step: number };
export type ToolCalled = InStep & {
  call_id: string;
  name: string;
  arguments: string;
  blob?: BlobRef;
  parent?: string;
};
export type ToolAnswered = InStep & {
  name: string;
  message: Message;
  error?: { code: string };
  meta?: { path?: unknown; diff?: unknown; exit_code?: unknown };
};

type Bodies = {
  "session/opened": { header: SessionHeader };
  "session/closed": object;
  "session/end-seed": { inherited?: boolean };
  "turn/start": { turn: number };
  "turn/end": { turn: number; reason: EndReason };
  "turn/answer": { content: TextBlock[] };
  "step/start": InStep;
  "step/end": InStep;
  "user/message": Message;
  "assistant/message": InStep & { message: Message; usage?: Usage; interrupted?: boolean };
  "assistant/attempt": InStep & { failure?: Failure; usage?: Usage };
  "tool/call": ToolCalled;
  "tool/result": ToolAnswered;
  "llm/retry": InStep & { retry: number; delay_ms: number; failure: Failure };
  "llm/retry-started": InStep;
  "compaction/start": { trigger: string; tokens: number };
  "compaction/summary": { content: TextBlock[] };
  "compaction/end": { tokens?: number; error?: string };
  "person/asked": Question;
  "person/answered": { id: string; answer?: Answer };
  "command/run": { command_id: string; name: string; args?: string };
  "command/done": { command_id: string; kind: string; text?: string };
  "agent/inbox/discarded": { cause: string; reason?: string; messages: Message[] };
  "agent/notice": { source: string; text: string };
  "agent/signal-rejected": { signal: string; reason: string };
  "output/rejected": { problems: string[] };
  "workflow/phase": { text: string };
  "workflow/log": { text: string };
};
export type AnyEvent = { type: string; seq: number; time: number; data: unknown; surface_op?: unknown };
/** The log also holds types that are not listed, so every switch over it needs a default. */
export type LogEvent = { [T in keyof Bodies]: AnyEvent & { type: T; data: Bodies[T] } }[keyof Bodies];
export type EventOf<T extends keyof Bodies> = Extract<LogEvent, { type: T }>;

export type Chunk = { type: string; index?: number; text?: string; name?: string; arguments_delta?: string };
export type Frame = InStep & {
  kind: "start" | "chunks" | "end" | "output";
  stream: string;
  chunks?: Chunk[];
  call_id?: string;
  text?: string;
};

export type Reports = {
  todo?: { todos: { content: string; status: "pending" | "in_progress" | "completed" }[] };
  plan?: { active: boolean };
  goals?: { objective: string; phase: string; rounds: number; max_rounds: number; reason?: string };
  jobs?: { jobs: { id: string; command: string; status: string; exit_code?: number | null }[] };
  schedule?: { schedules: { id: string; prompt: string; due: number; every_seconds?: number | null }[] };
  budget?: Record<string, { spent: number; limit: number }>;
  orchestration?: { phase?: string | null; working: number; ended: number; failed: number };
  sandbox?: { permission: string };
  approvals?: { grants: string[] };
};
export type Queued = { id: string; target: Target; source: string; text: string };
export type Command = { name: string; help: string };

type Standing = {
  id: string;
  title: string;
  cwd?: string;
  workspace?: string;
  model?: string;
  status: "idle" | "running";
  phase: "starting" | "idle" | "maintenance" | "running" | "closed";
  steps: number;
  last_reason?: EndReason;
};
export type Summary = Standing & { header: SessionHeader; updated_at: number; waiting: boolean };
export type Status = Standing & {
  preset?: string;
  effort?: string;
  permission?: string;
  turn: number;
  inbox: Queued[];
  queued: number;
  questions: Question[];
  usage: Usage;
  cost?: number;
  context_tokens: number;
  context_window?: number;
  commands: Command[];
  plugins: Reports;
};

export type Choices = {
  defaults: Options;
  models: string[];
  presets: string[];
  preset_is_open: boolean;
  model_problem?: string;
  needs_setup: boolean;
};
export type Hit = { session: string; seq: number; snippet: string };
export type Draft = { id: string; text: string; images: string[] };
export type SeenRequest = {
  header: { config: Record<string, unknown>; tools?: { name: string; description: string }[] };
  messages: { seq: number; tokens: number; message: Message }[];
};
export type Changes = {
  files: { path: string; status: string; added?: number; removed?: number }[];
  checkpoints: { seq: number; turn: number; step: number; tool: string }[];
  patch?: BlobRef;
  problem?: string;
};
export type Undone = { restored: string[]; conflicts: { path: string; reason: string }[] };
