import type { State } from "../data/sessions";

export const STATE_NAMES: Record<State, string> = {
  waiting: "Needs you",
  running: "Working",
  failed: "Failed",
  idle: "Idle",
  closed: "Closed",
};

export const StateMark = ({ state }: { state: State }) => (
  <span class={`mark ${state}`} role="img" aria-label={STATE_NAMES[state]} title={STATE_NAMES[state]} />
);
