// Generated from the Python records by `make frontend`.
export type Answer = {
  id?: string;
  choice?: string;
  text?: string;
  values?: Record<string, JsonValue>;
};
export type Asked = {
  seq: number;
  time: number;
  key?: string;
  ended?: number;
  tone?: "warning" | "error";
  kind: "asked";
  id: string;
  title?: string;
  detail?: string;
  answer?: string;
};
export type Attempt = {
  number: number;
  session: string;
  model?: string;
  replica?: Replicated;
  ending?: Ending;
  verdict?: Verdict;
};
export type Blob = {
  digest: string;
  size: number;
};
export type BlockEnd = {
  type: "block-end";
  index: number;
  block: Text | Reasoning | Image | ToolCall | ToolResult;
};
export type BlockStart = {
  type: "block-start";
  index: number;
  block_type: string;
};
export type Call = {
  seq: number;
  time: number;
  key?: string;
  ended?: number;
  tone?: "warning" | "error";
  kind: "call";
  id: string;
  name: string;
  subject?: string;
  arguments?: string;
  blob?: Blob;
  inner: boolean;
  terminal: boolean;
  content: Array<Text | Reasoning | Image | ToolCall | ToolResult>;
  failure?: string;
  diff?: string;
  path?: string;
  held_ms?: number;
};
export type CallConfig = {
  provider: string;
  model: string;
  base_url?: string;
  context_window?: number;
  reasoning_effort?: string;
  temperature?: number;
  max_tokens?: number;
  stop?: Array<string>;
};
export type Changes = {
  files: Array<FileChange>;
  git: Array<GitChange>;
  lost: Array<Conflict>;
  checkpoints: Array<Checkpoint>;
  patch?: Blob;
  fingerprint: string;
  problem?: string;
};
export type Checkpoint = {
  seq: number;
  turn: number;
  step: number;
  tool: string;
  files: number;
};
export type Choice = {
  label: string;
  description?: string;
};
export type Choices = {
  defaults: Options;
  models: Array<string>;
  presets: Array<string>;
  preset_is_open: boolean;
  model_problem?: string;
  needs_setup: boolean;
};
export type CommandInfo = {
  name: string;
  help: string;
};
export type Comparison = {
  id: string;
  task: string;
  folder: string;
  turn: number;
  check?: string;
  stage: "preparing" | "running" | "undecided" | "applying" | "clearing" | "applied" | "discarded" | "failed";
  attempts: Array<Attempt>;
  picked?: number;
  by_person: boolean;
  halted: boolean;
  problem?: string;
};
export type Conflict = {
  path: string;
  reason: string;
};
export type Discarded = {
  seq: number;
  time: number;
  key?: string;
  ended?: number;
  tone?: "warning" | "error";
  kind: "discarded";
  title: string;
  messages: Array<Message>;
  resendable: boolean;
};
export type EndReason = {
  kind: "completed" | "blocked" | "max-tokens" | "aborted" | "error" | "interrupted" | "forked";
  cause?: "user" | "parent" | "hook" | "disposed";
  reason?: string;
  code?: string;
  failure?: Failure;
};
export type Ending = {
  reason: EndReason;
  answer: string;
  model?: string;
  usage: Usage;
  cost?: number;
  steps: number;
};
export type Entry = {
  seq: number;
  items: Array<Said | Reply | Call | Asked | Slash | Discarded | Notice | Turn | Request>;
};
export type Evidence = {
  patches: Array<Patch>;
  output: string;
};
export type Failure = {
  message: string;
  code: string;
  status?: number;
  provider_retry_after_ms?: number;
  request_id?: string;
};
export type Field = {
  id: string;
  question: string;
  header?: string;
  options?: Array<Choice>;
  multi_select?: boolean;
};
export type FileChange = {
  id: string;
  uncertain: boolean;
  conflict?: string;
  path: string;
  status: "added" | "modified" | "deleted" | "renamed";
  old_path?: string;
  added?: number;
  removed?: number;
  old_mode?: string;
  new_mode?: string;
  hunks: Array<Hunk>;
  hidden?: string;
  in_patch: boolean;
};
export type Finish = {
  type: "finish";
  reason: "stop" | "tool-calls" | "max-tokens" | "error" | "aborted";
  replay_state?: ReplayState;
  failure?: Failure;
  may_be_empty?: boolean;
};
export type Frame = {
  kind: "start" | "chunks" | "end" | "output";
  stream: string;
  turn: number;
  step: number;
  chunks?: Array<BlockStart | TextDelta | ReasoningDelta | ToolCallDelta | BlockEnd | UsageReport | Finish>;
  call_id?: string;
  text?: string;
  offset?: number;
};
export type GitChange = {
  id: string;
  uncertain: boolean;
  conflict?: string;
  name: string;
  what: string;
};
export type Head = {
  digest: string;
  seq: number;
};
export type Header = {
  config: CallConfig;
  adapter_defaults?: Array<string>;
  tools?: Array<ToolSchema>;
};
export type HistoryLimits = {
  events: number;
  bytes: number;
  idle_seconds: number;
};
export type Hit = {
  session: string;
  seq: number;
  type: string;
  snippet: string;
  dropped: boolean;
};
export type Hunk = {
  id: string;
  text: string;
};
export type Image = {
  type: "image";
  media_type: string;
  blob: Blob;
};
export type JobStatus = {
  id: string;
  session?: string;
  stage: "starting" | "working" | "checking" | "waiting" | "stopped" | "merged" | "closed" | "cancelled";
  waiting: string;
  question?: Question;
  title: string;
  issue?: string;
  branch?: string;
  check?: string;
  pull_url?: string;
  rounds: number;
  max_rounds: number;
  cost?: number;
};
export type JsonValue = unknown;
export type Message = {
  id: string;
  role: "system" | "developer" | "user" | "assistant" | "tool";
  content: Array<Text | Reasoning | Image | ToolCall | ToolResult>;
  source: Source;
  replay_state?: ReplayState;
};
export type Notice = {
  seq: number;
  time: number;
  key?: string;
  ended?: number;
  tone?: "warning" | "error";
  kind: "notice";
  text?: string;
  detail?: string;
  link?: string;
  minor: boolean;
  rewound_to?: number;
  sends?: Array<Send>;
  usage?: Usage;
};
export type Options = {
  model?: string;
  base_url?: string;
  context_window?: number;
  effort?: string;
  permission?: "read-only" | "workspace-write" | "danger-full-access";
  add_dirs?: Array<string>;
  allow_hosts?: Array<string>;
  approvals?: "ask" | "never";
  max_steps?: number;
  max_tokens?: number;
  max_cost?: number;
  timeout?: number;
  output_schema?: Record<string, JsonValue>;
  cwd?: string;
  workspace?: string;
  worktree?: boolean;
  preset?: string;
  profile?: string;
  patches?: Array<string>;
  environment?: string;
  history?: HistoryLimits;
};
export type Patch = {
  path: string;
  added: number;
  removed: number;
  text: string;
};
export type Question = {
  id: string;
  kind: string;
  title: string;
  detail?: string;
  choices?: Array<string>;
  form?: Record<string, JsonValue>;
};
export type Queued = {
  id: string;
  target: "next-turn" | "next-step";
  source: string;
  text: string;
};
export type Reasoning = {
  type: "reasoning";
  text: string;
  blob?: Blob;
};
export type ReasoningDelta = {
  type: "reasoning-delta";
  index: number;
  text: string;
};
export type ReplayState = {
  adapter: string;
  blocks?: Array<JsonValue>;
  data: JsonValue;
  blob?: Blob;
};
export type Replicated = {
  session: string;
  folder: string;
  files: string;
  add_dirs?: Array<string>;
  left_out: Array<string>;
};
export type Reply = {
  seq: number;
  time: number;
  key?: string;
  ended?: number;
  tone?: "warning" | "error";
  kind: "reply";
  content: Array<Text | Reasoning | Image | ToolCall | ToolResult>;
  final: boolean;
};
export type Request = {
  seq: number;
  time: number;
  key?: string;
  ended?: number;
  tone?: "warning" | "error";
  kind: "request";
  turn: number;
  step: number;
  usage?: Usage;
  answered_at?: number;
  sends?: Array<Send>;
};
export type RunningCall = {
  call_id: string;
  name: string;
  summary: string;
};
export type Said = {
  seq: number;
  time: number;
  key?: string;
  ended?: number;
  tone?: "warning" | "error";
  kind: "said";
  by: "user" | "agent" | "context" | "summary";
  name: string;
  content: Array<Text | Reasoning | Image | ToolCall | ToolResult>;
};
export type SeenMessage = {
  seq: number;
  tokens: number;
  message: Message;
};
export type SeenRequest = {
  header: Header;
  messages: Array<SeenMessage>;
  sends: Array<SeenSend>;
  problem?: string;
};
export type SeenSend = {
  started: number;
  ended: number;
  record?: Blob;
  failure?: string;
  lost?: boolean;
  url?: string;
  body?: string;
  sha256?: string;
  redacted?: boolean;
  problem?: string;
};
export type Send = {
  started: number;
  ended: number;
  record?: Blob;
  failure?: string;
  lost?: boolean;
};
export type SessionHeader = {
  version: number;
  id: string;
  created_at: number;
  cwd?: string;
  parent_session?: string;
  seed_length?: number;
  origin?: "fork" | "subagent";
  delegation_depth?: number;
  agent_preset?: string;
};
export type Slash = {
  seq: number;
  time: number;
  key?: string;
  ended?: number;
  tone?: "warning" | "error";
  kind: "slash";
  typed?: string;
  result?: string;
};
export type Source = {
  kind: string;
  name?: string;
  mark?: string;
};
export type Status = {
  id: string;
  status: "idle" | "running";
  phase: "starting" | "idle" | "maintenance" | "running" | "closed";
  busy: boolean;
  stalled?: string;
  title: string;
  cwd?: string;
  workspace?: string;
  model?: string;
  base_url?: string;
  preset?: string;
  effort?: string;
  permission?: string;
  turn: number;
  step: number;
  inbox: Array<Queued>;
  queued: number;
  running_calls: Array<RunningCall>;
  questions: Array<Question>;
  steps: number;
  usage: Usage;
  cost?: number;
  context_tokens: number;
  context_window?: number;
  head?: Head;
  last_answer: string;
  last_reason?: EndReason;
  commands: Array<CommandInfo>;
  plugins: Record<string, JsonValue>;
};
export type Text = {
  type: "text";
  text: string;
  blob?: Blob;
};
export type TextDelta = {
  type: "text-delta";
  index: number;
  text: string;
};
export type ToolCall = {
  type: "tool-call";
  id: string;
  name: string;
  arguments: string;
  blob?: Blob;
};
export type ToolCallDelta = {
  type: "tool-call-delta";
  index: number;
  id?: string;
  name?: string;
  arguments_delta: string;
};
export type ToolResult = {
  type: "tool-result";
  call_id: string;
  content: Array<Text | Image>;
  is_error: boolean;
};
export type ToolSchema = {
  name: string;
  description: string;
  parameters: Record<string, JsonValue>;
};
export type Turn = {
  seq: number;
  time: number;
  key?: string;
  ended?: number;
  tone?: "warning" | "error";
  kind: "turn";
  number: number;
  reason?: EndReason;
  text?: string;
};
export type Undone = {
  restored: Array<string>;
  git: Array<string>;
  conflicts: Array<Conflict>;
  uncertain: Array<string>;
  lost: Array<Conflict>;
};
export type Usage = {
  input_tokens: number;
  output_tokens: number;
  cache_read_tokens?: number;
  cache_write_tokens?: number;
  reasoning_tokens?: number;
  cost?: number;
};
export type UsageReport = {
  type: "usage";
  usage: Usage;
};
export type Verdict = {
  files: number;
  added: number;
  removed: number;
  binaries: number;
  check: "passed" | "failed" | "timed out" | "not run";
  exit_code?: number;
  flags: Array<string>;
  notes: Array<string>;
  tree?: string;
  evidence?: Blob;
};
