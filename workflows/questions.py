"""Waiting for a person: approvals, questions and plan reviews all ask this way."""

from ..core.errors import PerdureError, TooLarge
from ..core.events import Answer, PersonAnswered, PersonAsked, Question
from .call import Call
from .driver import Driver
from .log import Log
from .scope import Cancelled

MAX_ANSWER_BYTES = 512 * 1024
"""An answer must fit in the input of the next run, or a run that waits for another could never continue."""


class Questions:
    def __init__(self, log: Log, driver: Driver) -> None:
        self._log, self._driver = log, driver

    async def ask(self, call: Call, question: Question) -> Answer:
        """Wait for the answer, for days if need be. Raises `Cancelled`.

        Derive the question's id from `call.key`: a run that continues meanwhile asks again, and
        finds the question already open or already answered.
        """
        answers = self._driver.progress.answers
        if question.id not in self._log.state.questions and question.id not in answers:
            self._log.emit(PersonAsked(**dict(question)))
        try:
            await call.wait(lambda: question.id in answers)
        except Cancelled:
            if question.id in self._log.state.questions:
                self._log.emit(PersonAnswered(id=question.id))
            raise
        return answers[question.id]

    def answer(self, given: Answer | str) -> None:
        """A bare string is a choice for a question that has choices, and text for any other."""
        question = self._find(None if isinstance(given, str) else given.id)
        if isinstance(given, str):
            given = Answer(choice=given) if question.choices else Answer(text=given)
        if question.choices and given.choice not in question.choices:
            raise PerdureError(f"the choice must be one of: {', '.join(question.choices)}")
        answer = given.replace(id=question.id)
        if len(answer.to_json()) > MAX_ANSWER_BYTES:
            raise TooLarge(f"an answer may be at most {MAX_ANSWER_BYTES // 1024} KiB")
        self._log.emit(PersonAnswered(id=question.id, answer=answer))
        self._driver.progress.answers[question.id] = answer

    def _find(self, id: str | None) -> Question:
        questions = self._log.state.questions
        if id is None and len(questions) > 1:
            raise PerdureError(f"several questions are open, so give an id: {', '.join(questions)}")
        if question := questions.get(id or next(iter(questions), "")):
            return question
        raise PerdureError(f"the question {id!r} is not open" if id else "no question is open")


def withdraw_questions(log: Log, *, time: int | None = None) -> None:
    """A question does not outlive the step that asked it."""
    for id in list(log.fold.session.questions):
        log.emit(PersonAnswered(id=id), time=time)
