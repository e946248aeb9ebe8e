import { TriangleAlert } from "lucide-preact";
import { useState } from "preact/hooks";
import { QuestionCard } from "../control/QuestionCard";
import { get, sessionPath } from "../data/api";
import { useLoad } from "../data/load";
import { linkTo } from "../data/route";
import { sessions } from "../data/sessions";
import { useStore } from "../data/store";
import type { Evidence, Status, Verdict } from "../data/types";
import { Button } from "../parts/Buttons";
import { Diff, Tally } from "../parts/Diff";
import { Fold } from "../parts/Fold";
import { Markdown } from "../parts/Markdown";
import { count, money, plural, sentTokens, terminalText, unmasked } from "../text/format";
import type { Report, Tried } from "./report";

const OPEN_FILES = 3;
const PAGE = 50;

type Props = { tried: Tried; report: Report; onPick?: () => unknown };

export function AttemptCard({ tried, report, onPick }: Props) {
  const { number, session, ending, verdict } = tried;
  const listed = useStore(sessions)?.find(({ id }) => id === session);
  const works = !!listed && !ending;
  const load = async () => (works ? (await get<{ status: Status }>(sessionPath(session))).status : undefined);
  const loaded = useLoad(load, works && listed.updated_at).value;
  const live = works ? loaded : undefined;
  const spent = ending ?? live;
  const tokens = spent ? sentTokens(spent.usage) + spent.usage.output_tokens : 0;
  const result = live?.questions.length ? "needs you" : tried.result;
  const isPicked = report.picked === number;
  const remarks = [ending?.reason.failure?.message ?? [], verdict?.flags ?? [], verdict?.notes ?? []].flat();
  return (
    <section class={isPicked ? "attempt picked" : "attempt"} aria-label={`Attempt ${number}`}>
      <header>
        <h2>{listed ? <a href={linkTo(session)}>Attempt {number}</a> : `Attempt ${number}`}</h2>
        <span class={`badge ${toneOf(result, tried)}`}>{result}</span>
        {isPicked && <span class="badge accent">{report.stage === "applied" ? "applied" : "picked"}</span>}
        {onPick && (
          <Button class={report.best === number ? "primary" : ""} onClick={onPick}>
            Apply
          </Button>
        )}
      </header>
      <dl>
        <dt>Model</dt>
        <dd>{tried.model ?? live?.model ?? "…"}</dd>
        <dt>Diff</dt>
        <dd>
          {verdict && <Tally added={verdict.added} removed={verdict.removed} />}
          {verdict ? ` in ${plural(verdict.files, "file")}` : "…"}
        </dd>
        <dt>Cost</dt>
        <dd>
          {spent?.cost === undefined || (spent.steps && !tokens) ? "unknown" : money(spent.cost)}
          {spent && ` (${count(tokens)} tokens, ${plural(spent.steps, "step")})`}
        </dd>
      </dl>
      {live?.questions.map((question) => (
        <QuestionCard key={question.id} id={session} question={question} />
      ))}
      {remarks.map((remark) => (
        <p key={remark} class="banner">
          <TriangleAlert /> {unmasked(remark)}
        </p>
      ))}
      {ending?.answer && <Markdown text={ending.answer} />}
      {verdict?.evidence && <Proof verdict={verdict} digest={verdict.evidence.digest} />}
    </section>
  );
}

function toneOf(result: string, { verdict }: Tried) {
  if (result === "passed") return "passed";
  if (result === "needs you" || verdict?.check === "passed") return "waiting";
  if (!verdict) return "running";
  return result === "not checked" || result === "changed nothing" ? "" : "failed";
}

function Proof({ verdict, digest }: { verdict: Verdict; digest: string }) {
  const { value, error } = useLoad(() => get<Evidence>(`/blobs/${digest}`), digest);
  const [shown, setShown] = useState(PAGE);
  if (!value) return <p class="hint">{error ?? "Loading…"}</p>;
  const { patches, output } = value;
  const code = verdict.exit_code ? `, exit code ${verdict.exit_code}` : "";
  return (
    <div>
      {(verdict.check !== "not run" || output) && (
        <Fold
          class="tool"
          open={verdict.check !== "passed"}
          summary={<span class="subject">{`Check: ${verdict.check}${code}`}</span>}
        >
          <pre class="output">{terminalText(output).trimEnd() || "It printed nothing."}</pre>
        </Fold>
      )}
      {patches.slice(0, shown).map(({ path, added, removed, text }, index) => (
        <Fold
          key={path}
          class="tool"
          open={index < OPEN_FILES}
          summary={
            <>
              <span class="subject">{unmasked(path)}</span>
              <Tally added={added} removed={removed} />
            </>
          }
        >
          <Diff patch={text} path={path} />
        </Fold>
      ))}
      {patches.length > shown && (
        <Button class="quiet more" onClick={() => setShown(shown + PAGE)}>
          Show more files
        </Button>
      )}
      {verdict.files > patches.length && (
        <p class="hint">Too many or too large to show: {plural(verdict.files - patches.length, "file")}.</p>
      )}
    </div>
  );
}
