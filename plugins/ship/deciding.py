"""What a job does next, as a function of what it remembers and what it sees. It looks after each act."""

from dataclasses import dataclass

from ...plugin import Question, digest_of, one_line
from ..budget.records import BUDGET
from .forge import Look, Pull
from .job import MAX_COMMENTS, Concern, Memory, Order, Seen, SessionSeen, Work
from .records import Stage

GATHER_SECONDS = 10
"""News is acted on once no more has come for this long, or for `poll_seconds` if that is less."""
RECHECK_SECONDS = 300
"""How often git is asked again, while the pull request shows another commit than the branch had."""
DOUBT_POLLS = 20
"""For how many of the shortest pauses the forge may report a conflict that git does not find."""
CHOICES = ("once", "reject")


@dataclass(frozen=True)
class Wait:
    stage: Stage
    what: str
    question: Question | None = None
    seconds: float | None = None
    """The longest that it may last."""


@dataclass(frozen=True)
class End:
    pull: Pull | None
    """None if the user takes the work over."""


@dataclass(frozen=True)
class Attempt:
    pass


@dataclass(frozen=True)
class Send:
    order: Order
    counts: bool = True
    """It uses up a round."""


@dataclass(frozen=True)
class Gather:
    """Commit the agent's changes, and bring in those on the forge."""

    cause: str | None = None
    update: bool = False
    prod: bool = False
    """Add an empty commit if there is no other."""


@dataclass(frozen=True)
class Verify:
    work: Work


@dataclass(frozen=True)
class Publish:
    work: Work


@dataclass(frozen=True)
class Open:
    pass


@dataclass(frozen=True)
class Reply:
    comment: str


@dataclass(frozen=True)
class Say:
    key: str
    text: str | None = None
    """By default, the agent's answer to its order."""


@dataclass(frozen=True)
class Land:
    commit: str


@dataclass(frozen=True)
class Recall:
    """Decide again with this memory."""

    memory: Memory


Act = Attempt | Send | Gather | Verify | Publish | Open | Reply | Say | Land
Step = Act | Wait | End | Recall


def decide(memory: Memory, seen: Seen, now: float) -> Step:
    session, look = seen.session, seen.look
    if look and look.pull.state != "open":
        return End(look.pull)
    if not session.resting or (memory.order and session.order != memory.order.id):
        return Wait("working", _purpose(memory, session))
    if seen.trouble:
        return troubled(seen.trouble, passing=seen.passing)
    if not memory.tasked:
        if memory.turn is None:
            return Gather()
        compare = memory.input.attempts > 1 and memory.attempted is None and not session.turn
        return Attempt() if compare else Send(Order(task=True), counts=False)
    step = _after_a_turn(memory, session) or (memory.work and _with_work(memory, memory.work, session))
    if step:
        return step
    if look is None:
        return Open() if memory.head else Wait("stopped", "the agent has changed nothing. Tell it what to do")
    return _settle_order(memory) or _follow_branch(memory, look, now) or _with_news(memory, seen, look, now)


def troubled(problem: str, *, passing: bool) -> Wait:
    """Either way the job tries again, so it goes on once the cause is mended."""
    return Wait("waiting", f"for the forge ({problem})") if passing else Wait("stopped", problem)


def _purpose(memory: Memory, session: SessionSeen) -> str:
    order = memory.order
    if order is None:
        return "on your message" if session.turn else ""
    purposes = {
        "the task": order.task,
        _counted(len(order.comments), "comment"): order.comments,
        f"the failure of {_names([check.name for check in order.checks])}": order.checks,
        f"a conflict with {memory.plan.base} or the branch": order.conflicts,
        "the failed check": order.failure is not None,
        "what you refused": order.refusal,
    }
    return "on " + " and ".join(text for text, applies in purposes.items() if applies)


def _after_a_turn(memory: Memory, session: SessionSeen) -> Step | None:
    """What a turn left half done is never pushed."""
    reason, id = session.reason, memory.plan.session
    if reason and reason.code == BUDGET:
        why = reason.reason or "the budget is used up"
        how = f"Raise it: perdure ship --id {id} --max-cost AMOUNT (or the one reached)"
        return _hand_back(memory, f"budget-{session.turn}", why, Wait("stopped", f"{why}. {how}"))
    if reason and reason.kind != "completed":
        why = one_line(reason.failure.message, 300) if reason.failure else reason.kind
        return Wait("stopped", f"the agent's turn did not complete ({why}). Send it a message to go on")
    if memory.order and not session.read:
        return Send(memory.order, counts=False)
    return Gather() if session.turn != memory.turn else None


def _with_work(memory: Memory, work: Work, session: SessionSeen) -> Step:
    if work.conflicts:
        return _round(memory, session, Order(conflicts=work.conflicts))
    if work.commit == memory.head == work.tip or (work.empty and not work.tip):
        return Recall(memory.replace(work=None))
    if work.passed is None and memory.check:
        return Verify(work)
    concerns = work.concerns
    if work.passed is False:
        if memory.failed != work.commit:
            return _round(memory, session, Order(failure=work.output))
        title = f"`{one_line(memory.check, 80)}` still fails, and the agent changed nothing. Push anyway?"
        concerns = (Concern(id=f"check-{work.commit}", title=title, detail=work.output), *concerns)
    concern = next((each for each in concerns if each.id not in memory.approved), None)
    return _ask(memory, session, concern) if concern else Publish(work)


def _ask(memory: Memory, session: SessionSeen, concern: Concern) -> Step:
    question = _question(memory, concern.id, concern.title, concern.detail)
    answer = session.answer if session.answer and session.answer.id == question.id else None
    if answer is None and session.may_ask:
        return Wait("stopped", "a push needs your approval", question)
    if answer and answer.choice == "once":
        return Recall(memory.adding("approved", concern.id).replace(questions=memory.questions + 1))
    said = f" They said: {answer.text}" if answer and answer.text else ""
    order = Order(refusal=f"The user was asked this, and it is refused: {concern.title}{said}")
    return Send(order, counts=False) if answer else _round(memory, session, order)


def _round(memory: Memory, session: SessionSeen, order: Order) -> Step:
    limit = memory.input.max_rounds
    if memory.rounds < limit:
        return Send(order)
    more, why = max(limit, 1), f"the job has used its {_counted(limit, 'round')}"
    due = f"Next it would work {_purpose(memory.replace(order=order), session)}."
    detail = f"{due} If you reject, the job ends and leaves its worktree and pull request to you."
    question = _question(memory, "rounds", f"{why.capitalize()}. Go on for {more} more?", detail)
    if session.answer and session.answer.id == question.id:
        raised = memory.input.replace(max_rounds=memory.rounds + more)
        go_on = Recall(memory.replace(input=raised, questions=memory.questions + 1))
        return go_on if session.answer.choice == "once" else End(None)
    how = f"Raise that: perdure ship --id {memory.plan.session} --max-rounds N"
    wait = Wait("stopped", f"{why}. {how}", question if session.may_ask else None)
    return _hand_back(memory, f"rounds-{memory.rounds}", f"{why}. {due[:-1]}", wait)


def _hand_back(memory: Memory, key: str, why: str, wait: Wait) -> Step:
    """Reviewers are told once, so that they do not wait for an answer."""
    if memory.pull is None or key in memory.tried:
        return wait
    pushed = f"The branch is at {memory.tip}." if memory.tip else ""
    done = f"It has worked for {_counted(memory.rounds, 'round')} and answered "
    done += f"{_counted(len(memory.answered), 'comment')}."
    return Say(key, f"This is handed back to a person: {why}.\n\n{done} {pushed}".strip())


def _question(memory: Memory, about: str, title: str, detail: str) -> Question:
    id = f"ship-{memory.questions}-{about[:20]}"
    return Question(id=id, kind="approval", title=title, detail=detail, choices=CHOICES)


def _settle_order(memory: Memory) -> Step | None:
    """Replies go out only once the commit that they speak of is there."""
    if memory.owed:
        return Reply(memory.owed[0])
    if (order := memory.order) is None:
        return None
    if order.checks and not order.comments and order.at == memory.head and order.id not in memory.tried:
        return Say(order.id)
    return Recall(memory.replace(order=None))


def _follow_branch(memory: Memory, look: Look, now: float) -> Step | None:
    pull = look.pull
    if pull.head != memory.head:
        cause = f"head-{pull.head}-{memory.head}-{now // RECHECK_SECONDS:.0f}"
        return Wait("waiting", "for the forge to notice the push") if cause in memory.tried else Gather(cause)
    if memory.head_since is None:
        return Recall(memory.replace(head_since=now))
    if look.checks and not memory.expects_checks:
        return Recall(memory.replace(expects_checks=True))
    on_base = {check.name: check.state for check in look.base_checks}
    failed = {check.name for check in look.checks if check.state == "failed"}
    mended = any(name in failed and on_base.get(name) == "passed" for name in memory.excused)
    update, pair = (
        mended or ((look.behind or memory.behind) and memory.input.merge),
        f"{pull.head}-{look.base_head}",
    )
    if update and (cause := f"update-{pair}") not in memory.tried:
        return Gather(cause, update=True)
    if look.mergeable is False and (cause := f"conflict-{pair}") not in memory.tried:
        return Gather(cause)
    if step := _doubt_conflict(memory, look, now):
        return step
    for name in sorted(failed):
        if on_base.get(name) == "failed" and name not in memory.excused:
            key = f"base-{digest_of(name.encode())}"
            text = f"The check `{name}` fails on `{pull.base}` too, so this change does not try to fix it."
            return Recall(memory.adding("excused", name)) if key in memory.tried else Say(key, text)
    return None


def _doubt_conflict(memory: Memory, look: Look, now: float) -> Step | None:
    """Gitea can lose the test that follows a push, and only another push makes it test again."""
    if look.mergeable is not False:
        over = look.mergeable and (memory.doubted_since or memory.prodded)
        return Recall(memory.replace(doubted_since=None, prodded=False)) if over else None
    if memory.doubted_since is None:
        return Recall(memory.replace(doubted_since=now))
    due = now >= memory.doubted_since + DOUBT_POLLS * memory.input.poll_seconds
    return Gather(prod=True) if due and not memory.prodded else None


def _with_news(memory: Memory, seen: Seen, look: Look, now: float) -> Step:
    on_base = {check.name for check in look.base_checks if check.state != "passed"}
    checks = tuple(
        check
        for check in look.checks
        if check.state == "failed"
        and check.name not in on_base
        and failure_key(look.pull.head, check.name) not in memory.tried
    )
    news = (*seen.comments, *(failure_key(look.pull.head, check.name) for check in checks))
    if not news:
        return _toward_merge(memory, look, now)
    if news != memory.news:
        return Recall(memory.replace(news=news, news_since=now))
    if (left := memory.news_since + min(GATHER_SECONDS, memory.input.poll_seconds) - now) > 0:
        shown = memory.status
        return Wait("waiting", shown.waiting if shown.stage == "waiting" else "for more news", seconds=left)
    return _round(memory, seen.session, Order(comments=seen.comments[:MAX_COMMENTS], checks=checks))


def failure_key(commit: str | None, check: str) -> str:
    """A check that is run again on the same commit and fails again is no news."""
    return f"failed-{commit}-{check}"


def _toward_merge(memory: Memory, look: Look, now: float) -> Step:
    input, pull = memory.input, look.pull
    on_base = {check.name for check in look.base_checks if check.state == "failed"}
    failed = [check.name for check in look.checks if check.state == "failed"]
    obstacles = {
        f"for {_names(failed)} to pass, here and on {pull.base}": failed and on_base.issuperset(failed),
        f"for {_names(failed)} to pass": failed,
        "for the checks to finish": any(check.state == "pending" for check in look.checks),
        f"for {_names(look.changes_asked_by)} to review again": look.changes_asked_by,
        "for a review": not look.reviews_pass,
        "for the draft to be marked ready": pull.draft,
        "for a person to merge": not input.merge,
        "for a person to merge what failed the check": memory.unchecked == pull.head,
        "for the checks to start": memory.expects_checks and not look.checks,
        "for the forge to find it mergeable": not look.mergeable or look.behind,
    }
    if obstacle := next((text for text, applies in obstacles.items() if applies), None):
        return Wait("waiting", obstacle)
    if (left := (memory.head_since or now) + input.checks_appear_seconds - now) > 0:
        return Wait("waiting", "for any further checks to appear", seconds=left)
    if memory.refusal and now < memory.refused_at + input.poll_seconds:
        return Wait("waiting", f"for the forge to allow the merge ({memory.refusal})")
    return Land(pull.head)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _names(names: list[str] | tuple[str, ...]) -> str:
    return one_line(", ".join(names), 100)
