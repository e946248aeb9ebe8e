"""The one question about what a project's files would run or allow."""

from ....plugin import ActivityFailed, Notice, PerdureError, Question, Surveyor
from ....plugin import events as ev
from ...approvals.records import may_ask
from ..records import ACCEPT, QUESTION, Acceptance, Known, Offer

TITLE = "Accept what this project's files run and allow?"
_TOO_LONG = "It is too much to show here. Review it with `perdure trust`."
_MASKED = "\n\nParts of this are masked. `perdure trust` shows what they are."
_WAITING = (
    "This project's files would run programs or change permissions. That takes no effect until you accept "
    "it, with /trust or `perdure trust`."
)


async def ask_once(plugin: Surveyor, known: Known, *, is_new: bool) -> None:
    agent, offer = plugin.agent, known.finding.offer
    if offer is None or offer.id == known.declined or agent.state.session.origin == "subagent":
        return
    if agent.once or not may_ask(agent.state.options) or not offer.text:
        if is_new:
            agent.log.emit(Notice(source=plugin.entry.id, text=_WAITING))
        return
    id, choices = f"{QUESTION}{offer.id}-{agent.state.turn}", ("approve", "reject")
    question = Question(
        id=id, kind="approval", title=TITLE, detail=_shown(offer), choices=choices, form=ev.OFFER
    )
    agent.log.emit(ev.PersonAsked(**dict(question)))
    try:
        await agent.scope.wait(lambda: id not in agent.state.questions)
    finally:
        if id in agent.state.questions:
            agent.log.emit(ev.PersonAnswered(id=id))
    if known.accepted:
        try:
            await _accept(plugin, offer)
        except ActivityFailed as error:
            agent.log.emit(Notice(source=plugin.entry.id, text=f"{error}. Use /trust."))
    else:
        agent.log.emit(Notice(source=plugin.entry.id, text=_WAITING))


async def review(plugin: Surveyor, known: Known, args: str) -> str:
    await plugin.survey(again=True)
    if (offer := known.finding.offer) is None:
        return "Nothing waits for your acceptance."
    if not offer.text:
        return _TOO_LONG
    if not args:
        return f"{_shown(offer)}\n\nTo accept all of this: /trust {offer.id}"
    if args != offer.id:
        raise PerdureError("that is not what the project's files say now. Look again with /trust")
    await _accept(plugin, offer)
    return "Accepted."


def _shown(offer: Offer) -> str:
    return offer.text + _MASKED * ("[masked:" in offer.text)


async def _accept(plugin: Surveyor, offer: Offer) -> None:
    await plugin.run(ACCEPT, Acceptance(id=offer.id))
    await plugin.survey(again=True)
