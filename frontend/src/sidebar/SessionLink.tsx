import { ForkMark } from "../control/Fork";
import { linkTo, route } from "../data/route";
import { childrenOf, isSubagent, type Listed, stateOf } from "../data/sessions";
import { useStore } from "../data/store";
import { StateMark } from "../parts/StateMark";
import { age } from "../text/format";

/** `where` and `below` are for a link that stands outside its folder or its parent's tree. */
type Props = { session: Listed; nested?: boolean; where?: string; below?: string };

export function SessionLink({ session, nested, where, below }: Props) {
  const current = useStore(route).id === session.id;
  return (
    <a
      class="session-link"
      href={linkTo(session.id)}
      aria-current={current ? "page" : undefined}
      title={session.title}
    >
      <StateMark state={stateOf(session, session.waiting)} />
      <span class="stacked">
        <span class="gist">{session.title || session.id}</span>
        {below && <span class="gist question-gist">{below}</span>}
        {!below && session.job && <span class="gist hint">{session.job}</span>}
        {where && <span class="gist hint">{where}</span>}
      </span>
      <ForkMark header={session.header} />
      {isSubagent(session) && !nested && !where && <span class="badge">subagent</span>}
      {session.waiting && !below ? (
        <span class="badge waiting">Needs you</span>
      ) : (
        <span class="hint">{age(session.updated_at)}</span>
      )}
    </a>
  );
}

export function SubagentTree({ all, id }: { all: Listed[]; id: string }) {
  return (
    <ul class="tree">
      {childrenOf(all, id).map((child) => (
        <li key={child.id}>
          <SessionLink session={child} nested />
          <SubagentTree all={all} id={child.id} />
        </li>
      ))}
    </ul>
  );
}
