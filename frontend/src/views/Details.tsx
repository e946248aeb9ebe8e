import { Circle, CircleCheck, CircleDot, X } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { CloseButton } from "../control/Close";
import { runCommand } from "../control/Controls";
import { fork } from "../control/Fork";
import { download, sessionPath } from "../data/api";
import { linkTo } from "../data/route";
import { childrenOf, sessions } from "../data/sessions";
import { useStore } from "../data/store";
import type { Reports, SessionHeader, Status } from "../data/types";
import { Button, IconButton } from "../parts/Buttons";
import { attempt } from "../parts/Toasts";
import { SubagentTree } from "../sidebar/SessionLink";
import { cachedShare, count, duration, moment, money, plural, sentTokens } from "../text/format";
import { DeleteDialog } from "./Deleting";

const TODO_ICONS = { pending: Circle, in_progress: CircleDot, completed: CircleCheck };

const seconds = (n: number) => (n < 1 ? `${n.toFixed(1)} s` : duration(n * 1000));
const BUDGET_UNITS: Record<string, Units> = {
  steps: (spent, limit) => `${spent.toLocaleString("en")} of ${plural(limit, "step")}`,
  cost: (spent, limit) => `${money(spent)} of ${money(limit)}`,
  time: (spent, limit) => `${seconds(spent)} of ${seconds(limit)}`,
};
const inTokens: Units = (spent, limit) => `${count(spent)} of ${count(limit)} tokens`;

export type About = { header?: SessionHeader; has_parent: boolean; ui_url?: string };
type Units = (spent: number, limit: number) => string;
type Props = { status: Status; about?: About; onClose: () => void };
type Run = (name: string, args: string) => Promise<unknown>;

export function Details({ status, about, onClose }: Props) {
  const header = about?.header;
  const all = useStore(sessions) ?? [];
  const { todo, goals, jobs, schedule, budget, orchestration, ship } = status.plugins;
  const run: Run = (name, args) => attempt(() => runCommand(status.id, name, args));
  const done = todo?.todos.filter((item) => item.status === "completed").length;
  return (
    <aside class="details" aria-label="Details">
      <IconButton icon={X} label="Close the details" class="close" onClick={onClose} />
      {ship && <Shipping job={ship} run={run} />}
      {goals && <Goal goal={goals} run={run} />}
      {!!todo?.todos.length && (
        <Section title="Todos" note={`${done} of ${todo.todos.length}`}>
          {todo.todos.map(({ content, status }, index) => {
            const Icon = TODO_ICONS[status];
            return (
              <div key={index} class={`todo ${status}`}>
                <Icon aria-label={status.replace("_", " ")} />
                {content}
              </div>
            );
          })}
        </Section>
      )}
      {orchestration && (
        <Section title="Workflow" note={orchestration.phase ?? undefined}>
          <Facts
            facts={{
              Working: `${orchestration.working}`,
              Ended: `${orchestration.ended}`,
              Failed: `${orchestration.failed}`,
            }}
          />
        </Section>
      )}
      {!!childrenOf(all, status.id).length && (
        <Section title="Subagents">
          <SubagentTree all={all} id={status.id} />
        </Section>
      )}
      {!!jobs?.jobs.length && (
        <Section title="Jobs">
          {jobs.jobs.map((job) => (
            <div key={job.id} class="entry" title={job.command}>
              <code class="gist">{job.command}</code>
              <span class={`badge ${job.status}`}>
                {job.exit_code ? `exit ${job.exit_code}` : job.status}
              </span>
              {job.status === "running" && (
                <IconButton icon={X} label={`Stop ${job.id}`} onClick={() => run("jobs", `kill ${job.id}`)} />
              )}
            </div>
          ))}
        </Section>
      )}
      {!!schedule?.schedules.length && (
        <Section title="Schedules">
          {schedule.schedules.map(({ id, prompt, due, every_seconds: every }) => (
            <div key={id} class="entry">
              <span class="stacked">
                <span class="gist">{prompt}</span>
                <span class="hint">
                  {moment(due)}
                  {every && `, every ${duration(every * 1000)}`}
                </span>
              </span>
              <IconButton icon={X} label={`Delete ${id}`} onClick={() => run("schedules", `delete ${id}`)} />
            </div>
          ))}
        </Section>
      )}
      <Section title="Usage">
        {status.context_window && (
          <Meter label="Context" spent={status.context_tokens} limit={status.context_window} />
        )}
        {Object.entries(budget ?? {}).map(([name, use]) => (
          <Meter key={name} label={`Budget of ${name}`} units={BUDGET_UNITS[name]} {...use} />
        ))}
        <Facts
          facts={{
            Steps: status.steps.toLocaleString("en"),
            "Tokens in": count(sentTokens(status.usage)),
            "From the cache": cachedShare(status.usage),
            "Tokens out": count(status.usage.output_tokens),
            Cost: status.cost ? money(status.cost) : undefined,
          }}
        />
      </Section>
      <Section title="Session">
        <Facts
          facts={{
            Id: <code>{status.id}</code>,
            Folder: status.cwd,
            Workspace: status.workspace,
            Preset: status.preset,
            Allowed: status.plugins.approvals?.grants.join(", "),
            [header?.origin === "fork" ? "Forked from" : "Parent"]:
              header?.parent_session &&
              (about?.has_parent ? (
                <a href={linkTo(header.parent_session)}>{header.parent_session}</a>
              ) : (
                `${header.parent_session} (deleted)`
              )),
          }}
        />
        <Actions status={status} header={header} />
      </Section>
    </aside>
  );
}

function Section({ title, note, children }: { title: string; note?: string; children: ComponentChildren }) {
  return (
    <section aria-label={title}>
      <h2 class="eyebrow">
        {title} <span>{note}</span>
      </h2>
      {children}
    </section>
  );
}

function Goal({ goal, run }: { goal: NonNullable<Reports["goals"]>; run: Run }) {
  const active = goal.phase === "active";
  return (
    <Section title="Goal" note={`${goal.phase}, round ${goal.rounds} of ${goal.max_rounds}`}>
      <p class="plain">{goal.objective}</p>
      {goal.reason && <p class="hint">{goal.reason}</p>}
      <div class="buttons">
        {goal.phase !== "complete" && (
          <Button onClick={() => run("goal", active ? "pause" : "resume")}>
            {active ? "Pause" : "Resume"}
          </Button>
        )}
        <Button onClick={() => run("goal", "clear")}>Clear</Button>
      </div>
    </Section>
  );
}

function Shipping({ job, run }: { job: NonNullable<Reports["ship"]>; run: Run }) {
  const pull = job.pull_url?.match(/^https?:\/\/.*\/(\d+)$/);
  return (
    <Section title="Ship" note={job.stage}>
      {job.waiting && <p class="plain">{job.stage === "waiting" ? `Waiting ${job.waiting}` : job.waiting}</p>}
      <Facts
        facts={{
          "Pull request": pull && (
            <a href={pull[0]} target="_blank" rel="noreferrer">
              #{pull[1]}
            </a>
          ),
          Branch: job.branch,
          Check: job.check && <code>{job.check}</code>,
          Rounds: `${job.rounds} of ${job.max_rounds}`,
        }}
      />
      {!["merged", "closed", "cancelled"].includes(job.stage) && (
        <div class="buttons">
          <Button onClick={() => run("ship", "")}>Look now</Button>
          <Button onClick={() => run("ship", "stop")}>End the job</Button>
        </div>
      )}
    </Section>
  );
}

type MeterProps = { label: string; spent: number | null; limit: number; units?: Units };

/** `spent` is null for a cost at an unknown price. */
function Meter({ label, spent, limit, units = inTokens }: MeterProps) {
  const use = spent === null ? `unknown, of ${money(limit)}` : units(spent, limit);
  return (
    <div>
      <Facts facts={{ [label]: use }} />
      <progress aria-label={label} value={spent ?? 0} max={limit} />
    </div>
  );
}

export function Facts({ facts }: { facts: Record<string, ComponentChildren> }) {
  return (
    <dl>
      {Object.entries(facts).map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

function Actions({ status, header }: { status: Status; header?: SessionHeader }) {
  const { id } = status;
  const [deleting, setDeleting] = useState(false);
  return (
    <div class="buttons">
      <Button onClick={() => fork()}>Fork</Button>
      <Button onClick={() => attempt(() => download(sessionPath(id, "export"), `${id}.md`))}>Export</Button>
      <CloseButton status={status} />
      <Button class="danger" onClick={() => setDeleting(true)}>
        Delete
      </Button>
      {deleting && <DeleteDialog status={status} header={header} onClose={() => setDeleting(false)} />}
    </div>
  );
}
