import asyncio
import os
import pty
import termios

import pyte

from support import forking
from support.waiting import eventually


class Terminal:
    """The real `perdure` command on a pseudo-terminal, whose screen and scrollback pyte keeps."""

    def __init__(self, world, arguments, rows=30, columns=100):
        self.raw = b""
        self._screen = pyte.HistoryScreen(columns, rows, history=10_000)
        self._stream = pyte.ByteStream(self._screen)
        self._fd, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (rows, columns))
        with os.fdopen(theirs, "r+b", 0) as device:
            self.process = forking.popen(
                [*forking.PERDURE, *map(str, arguments)],
                stdin=device,
                stdout=device,
                stderr=device,
                env=world.env | {"TERM": "xterm-256color"},
                cwd=world.cwd,
                start_new_session=True,
            )
        self._ended = False
        asyncio.get_running_loop().add_reader(self._fd, self._read)

    def _read(self):
        try:
            data = os.read(self._fd, 65536)
        except OSError:
            data = b""
        if not data:
            self._ended = True
            asyncio.get_running_loop().remove_reader(self._fd)
        self.raw += data
        self._stream.feed(data)

    @property
    def text(self):
        columns = range(self._screen.columns)
        gone = ["".join(row[x].data for x in columns) for row in self._screen.history.top]
        return "\n".join(row.rstrip() for row in [*gone, *self._screen.display]).rstrip()

    def press(self, keys):
        os.write(self._fd, keys.encode())

    async def shows(self, *texts, without=None):
        def check():
            ended, text = self._ended, self.text
            found = all(one in text for one in texts) and not (without and without in text)
            assert found or not ended, "the command has ended"
            return found

        try:
            await eventually(check, f"{texts} on the screen", timeout=90)
        except AssertionError as error:
            raise AssertionError(f"{error}:\n{self.text}") from None

    async def rests(self, *texts):
        await self.shows(*texts, "› A task, @ for a file")

    async def ended(self):
        await eventually(lambda: self._ended and self.process.poll() is not None, "the command to end")
        return self.process.returncode

    async def leave(self):
        self.press("\x04")
        assert await self.ended() == 0, self.text

    def close(self):
        asyncio.get_running_loop().remove_reader(self._fd)
        self.process.kill()
        self.process.wait()
        os.close(self._fd)
