/** The generated types, and the few shapes that no Python record defines. */
import type * as model from "./models";

export type * from "./models";
export type Block = model.Message["content"][number];
export type Item = model.Entry["items"][number];

export type Reports = {
  todo?: { todos: { content: string; status: "pending" | "in_progress" | "completed" }[] };
  plan?: { active: boolean };
  goals?: { objective: string; phase: string; rounds: number; max_rounds: number; reason?: string };
  jobs?: { jobs: { id: string; command: string; status: string; exit_code?: number | null }[] };
  terminals?: { terminals: { id: string; command: string; held: boolean }[] };
  schedule?: { schedules: { id: string; prompt: string; due: number; every_seconds?: number | null }[] };
  budget?: Record<string, { spent: number; limit: number }>;
  orchestration?: { phase?: string | null; working: number; ended: number; failed: number };
  ship?: model.JobStatus;
  sandbox?: { permission: string };
  approvals?: { grants: string[] };
};
export type Status = Omit<model.Status, "plugins"> & { plugins: Reports };
export type Summary = Pick<
  Status,
  "id" | "title" | "cwd" | "workspace" | "model" | "status" | "phase" | "steps" | "last_reason"
> & { header: model.SessionHeader; updated_at: number; waiting: boolean; job?: string };
export type Draft = { id: string; text: string; images: string[] };
