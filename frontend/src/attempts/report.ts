import type { Attempt, Comparison, Status } from "../data/types";

export type Tried = Attempt & { result: string };
export type Report = Omit<Comparison, "attempts"> & { attempts: Tried[]; summary: string; best?: number };

export const reportOf = (status: Status) => (status.plugins as { attempts?: Report }).attempts;

export const isOver = ({ stage }: Report) => ["applied", "discarded", "failed"].includes(stage);

export const isOpen = ({ stage, by_person }: Report) =>
  stage === "undecided" || (stage === "running" && !by_person);
