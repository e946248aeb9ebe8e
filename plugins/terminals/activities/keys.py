"""What a terminal sends for a key, by the key's name."""

import re

from ....plugin import INVALID_ARGS, ToolError, one_line

_PLAIN = {"enter": "\r", "tab": "\t", "escape": "\x1b", "backspace": "\x7f", "space": " "}
_LETTERED = {"up": "A", "down": "B", "right": "C", "left": "D", "home": "H", "end": "F"}
_FUNCTIONS = {"f1": "P", "f2": "Q", "f3": "R", "f4": "S"}
_NUMBERED = {"insert": 2, "delete": 3, "pageup": 5, "pagedown": 6} | dict(
    zip((f"f{number}" for number in range(5, 13)), (15, 17, 18, 19, 20, 21, 23, 24), strict=True)
)
_ALIASES = {"return": "enter", "esc": "escape", "del": "delete", "pgup": "pageup", "pgdn": "pagedown"}
_MODIFIERS = {"shift": 1, "s": 1, "alt": 2, "meta": 2, "m": 2, "ctrl": 4, "control": 4, "c": 4}
_SHIFT, _ALT, _CTRL = 1, 2, 4
_NAME = re.compile(rf"((?:(?:{'|'.join(_MODIFIERS)})[-+])*)(.+)", re.IGNORECASE | re.DOTALL)


def sequence_of(key: str) -> str:
    """For `Enter`, `Ctrl-C`, `Shift+Left`, `^D` or a single character, in any letter case."""
    if (found := _NAME.fullmatch(re.sub(r"^\^(?=.$)", "ctrl-", key))) is None:
        raise _unknown(key)
    held = sum({_MODIFIERS[word] for word in re.findall(r"\w+", found[1].lower())})
    name = re.sub(r"^arrow|[ _-]", "", found[2].lower())
    name = _ALIASES.get(name, name)
    if letter := (_LETTERED | _FUNCTIONS).get(name):
        return f"\x1b[1;{held + 1}{letter}" if held else f"\x1b{'O' if name in _FUNCTIONS else '['}{letter}"
    if number := _NUMBERED.get(name):
        return f"\x1b[{number};{held + 1}~" if held else f"\x1b[{number}~"
    if (name, held) == ("tab", _SHIFT):
        return "\x1b[Z"
    character = _PLAIN.get(name, found[2])
    if len(character) != 1 or (held & _CTRL and not re.fullmatch(r"[ @-_a-z]", character)):
        raise _unknown(key)
    if held & _CTRL:
        character = chr(ord(character) & 31)
    return "\x1b" * bool(held & _ALT) + (character.upper() if held & _SHIFT else character)


def _unknown(key: str) -> ToolError:
    return ToolError(
        f"nothing was typed: {one_line(key, 40)!r} is not a key. Use Enter, Tab, Escape, Backspace, "
        "Space, Up, Down, Left, Right, Home, End, Insert, Delete, PageUp, PageDown, F1 to F12 or one "
        "character, each with any of Ctrl-, Alt- and Shift-. Words go in `text`.",
        code=INVALID_ARGS,
    )
