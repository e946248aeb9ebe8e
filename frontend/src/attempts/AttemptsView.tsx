import { useState } from "preact/hooks";
import { send, sessionPath } from "../data/api";
import { linkTo } from "../data/route";
import { sessions } from "../data/sessions";
import { useStore } from "../data/store";
import type { Status } from "../data/types";
import { Button } from "../parts/Buttons";
import { Dialog } from "../parts/Dialog";
import { attempt } from "../parts/Toasts";
import { AttemptCard } from "./AttemptCard";
import { isOpen, isOver, reportOf } from "./report";

export function AttemptsView({ status }: { status: Status }) {
  const report = reportOf(status);
  const [discarding, setDiscarding] = useState(false);
  if (!report)
    return (
      <p class="empty">
        This session has no attempts. Start some with <code>perdure run --attempts 3</code>.
      </p>
    );
  const decide = (args: string) =>
    attempt(async () => {
      const path = sessionPath(status.id, "command");
      const done = await send<{ kind: string; text?: string }>(path, { name: "attempts", args });
      if (done.kind === "error") throw new Error(done.text);
    });
  const open = isOpen(report);
  return (
    <div class="attempts">
      <div class="toolbar">
        <p class={report.problem ? "summary trouble" : "summary"} role="status">
          {report.summary}
        </p>
        {report.stage === "running" && !report.halted && (
          <Button onClick={() => attempt(() => send(sessionPath(status.id, "cancel")))}>Stop all</Button>
        )}
        {open && <Button onClick={() => setDiscarding(true)}>Discard all</Button>}
      </div>
      <div class="scroller">
        <div class="task">
          <p>{report.task}</p>
          {report.check && (
            <p class="hint">
              Check: <code>{report.check}</code>
            </p>
          )}
        </div>
        <div class="side-by-side">
          {report.stage !== "failed" &&
            report.attempts.map((each) => (
              <AttemptCard
                key={each.session}
                tried={each}
                report={report}
                onPick={open && each.verdict ? () => decide(`pick ${each.number}`) : undefined}
              />
            ))}
        </div>
      </div>
      {discarding && (
        <Dialog title="Discard all attempts" onClose={() => setDiscarding(false)}>
          <p>Their worktrees and conversations are removed. Your folder stays as it is.</p>
          <div class="buttons">
            <Button class="primary" onClick={() => decide("discard").then(() => setDiscarding(false))}>
              Discard
            </Button>
            <Button onClick={() => setDiscarding(false)}>Keep them</Button>
          </div>
        </Dialog>
      )}
    </div>
  );
}

/** Leads from the session's other views to attempts that are not settled. */
export function AttemptsBanner({ status }: { status: Status }) {
  const report = reportOf(status);
  const all = useStore(sessions);
  if (!report || isOver(report)) return null;
  const asks = report.attempts.some((each) => all?.some(({ id, waiting }) => id === each.session && waiting));
  return (
    <p class="banner trouble">
      {asks ? "An attempt needs you." : report.summary}{" "}
      <a href={linkTo(status.id, "attempts")}>See the attempts</a>
    </p>
  );
}
