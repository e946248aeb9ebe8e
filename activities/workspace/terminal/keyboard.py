"""The lines that a person types into a terminal, as the program will get them after any corrections."""

import re
from collections.abc import Iterator

_KEY = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1bO.|.", re.DOTALL)
_ENDS_A_LINE = "\r\n\x03\x04\x15"
_ASKS_FOR_A_SECRET = re.compile(r"(?i)(pass|secret|token|\bkey\b|\bpin\b|\bcode\b|credential).*[:?>›]\W*$")


def prints(keys: str) -> bool:
    return any(key.isprintable() for key in _KEY.findall(keys))


class Keyboard:
    def __init__(self) -> None:
        self._before, self._after, self._secret = "", "", False

    def follow(self, keys: str, prompt: str, *, silent: bool) -> Iterator[tuple[str, bool]]:
        """Yields each line that these keys finish, and whether it answers a prompt for a secret.

        `silent` says that the terminal reads whole lines without showing them, as for a password.
        """
        for key in _KEY.findall(keys):
            if not (self._before or self._after):
                self._secret = bool(_ASKS_FOR_A_SECRET.search(prompt))
            self._secret |= silent
            if key in _ENDS_A_LINE:
                yield from self.finish()
            else:
                self._edit(key.replace("\x1bO", "\x1b["))

    def finish(self) -> Iterator[tuple[str, bool]]:
        line, self._before, self._after = (self._before + self._after).strip(), "", ""
        if line:
            yield line, self._secret

    def _edit(self, key: str) -> None:
        before, after = self._before, self._after
        match key:
            case "\x7f" | "\b":
                before = before[:-1]
            case "\x17":
                before = re.sub(r"\S*\s*$", "", before)
            case "\x0b":
                after = ""
            case "\x1b[3~":
                after = after[1:]
            case "\x1b[D" | "\x02":
                before, after = before[:-1], before[-1:] + after
            case "\x1b[C" | "\x06":
                before, after = before + after[:1], after[1:]
            case "\x1b[H" | "\x1b[1~" | "\x01":
                before, after = "", before + after
            case "\x1b[F" | "\x1b[4~" | "\x05":
                before, after = before + after, ""
            case _ if key >= " ":
                before += key
        self._before, self._after = before, after
