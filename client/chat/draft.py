"""What one chat holds and has not sent. It is on disk before it is on the screen, so a kill loses nothing."""

import fcntl
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from ...core import events as ev
from ...core.messages import Image
from ...core.private_files import make_folder
from ...core.records import Record
from ..agents import AgentClient
from ..content import new_id
from ..drafts import Draft, Drafts, folder_of

_WRITER = "chat-"


class Tried(Record):
    """A message or a command that may have arrived. Sent again, it keeps its id, and so counts once."""

    id: str
    text: str
    since: int
    """The log does not have it before this seq."""


class Unsent(Record):
    text: str = ""
    images: tuple[Image, ...] = ()
    """Those of a message that a rewind gave back."""
    question: str | None = None
    """The question that was open."""
    is_answer: bool = False
    replies: tuple[str, ...] = ()
    """The answers to that question's earlier parts."""
    outgoing: tuple[str, ...] = ()
    """What was entered, and Temporal has yet to accept."""
    tried: tuple[Tried, ...] = ()
    folder: str | None = None
    """Set while the session is nameless and has had no turn: the next new chat there takes this over."""


def ids_in(event: ev.Event) -> list[str]:
    """Those of the messages or the command whose arrival the event records."""
    match event.body:
        case ev.InboxSpliced(inserted=messages):
            return [message.id for message in messages]
        case ev.CommandRun(command_id=id):
            return [id]
        case _:
            return []


class ChatDraft:
    """A chat holds a lock for as long as it lives, so that no other takes its draft."""

    def __init__(self, client: AgentClient, id: str) -> None:
        self._client, self._drafts = client, Drafts(client.store)
        self._draft = Draft(session=id, writer=new_id(_WRITER), stamp=0, content="")
        self._lock: IO[bytes] | None = None
        self.waiting = 0
        """How many more `inherit` could have taken."""
        self.vacated: str | None = None
        """The other session from which `inherit` took one."""

    def save(self, unsent: Unsent) -> None:
        has_some = unsent.text or unsent.images or unsent.replies or unsent.outgoing
        content = unsent.model_dump_json() if has_some else ""
        if content == self._draft.content:
            return
        self._draft = self._draft.replace(content=content, stamp=time.time_ns() // 10**6)
        self._lock = self._lock or _lock(self._draft)
        self._drafts.write(self._draft)

    def close(self) -> None:
        if self._lock:
            _lock_file(self._draft).unlink(missing_ok=True)
            self._lock.close()

    async def inherit(self, folder: str | None, leaving: ExitStack) -> tuple[Unsent, set[str]] | None:
        """The newest draft of a chat that has ended, and the ids of what did arrive from it.

        With `folder`, unused sessions there count too. Its file goes when `leaving` closes.
        """
        found: list[tuple[Draft, Unsent]] = []
        for draft in sorted(await self._drafts.sweep(), key=lambda draft: -draft.stamp):
            if not draft.writer.startswith(_WRITER) or draft.writer == self._draft.writer:
                continue
            with suppress(ValueError, BlockingIOError):
                unsent = Unsent.model_validate_json(draft.content)
                if draft.session == self._draft.session or (folder and unsent.folder == folder):
                    leaving.enter_context(_lock(draft))
                    leaving.callback(_lock_file(draft).unlink, missing_ok=True)
                    found.append((draft, unsent))
        if not found:
            return None
        (draft, unsent), self.waiting = found[0], len(found) - 1
        arrived: set[str] = set()
        if unsent.tried:
            async for event in self._client.read(draft.session, start=min(one.since for one in unsent.tried)):
                arrived.update(ids_in(event))
        self.vacated = draft.session if draft.session != self._draft.session else None
        leaving.push(lambda failure, *_: None if failure else self._drafts.drop(draft))
        return unsent, arrived


def _lock_file(draft: Draft) -> Path:
    return folder_of(draft.session) / f"{draft.writer}.lock"


def _lock(draft: Draft) -> IO[bytes]:
    """Raises `BlockingIOError` if a living chat has it."""
    make_folder((path := _lock_file(draft)).parent)
    path.touch(mode=0o600)
    file = path.open("rb")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        file.close()
        raise
    return file
