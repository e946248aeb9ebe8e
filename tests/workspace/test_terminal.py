import pytest

from perdure.activities.workspace.terminal.emulator import Emulator
from perdure.activities.workspace.terminal.keyboard import Keyboard
from perdure.activities.workspace.terminal.text import screen_of
from perdure.core.masks import Mask
from perdure.core.secret_values import Secret
from perdure.plugin import Command, ToolContext, in_terminal, tool

TOKEN = "tok_9fK2mQ7xZp4Lw8Rb3Yv6"


def seen(emulator, hidden=()):
    reply = {"above": emulator.above(), "lines": [*emulator.shown()], "inputs": emulator.inputs}
    reply |= {"version": 1, "cursor": (0, 0), "full_screen": False, "quiet": 0, "exit_code": None}
    return screen_of(reply | {"hidden": hidden}, Mask([Secret("TOKEN", TOKEN)]))


def after(printed, *, bytewise=False):
    emulator, data = Emulator(4, 20, lambda _: None), printed.encode()
    for piece in [data[at : at + 1] for at in range(len(data))] if bytewise else [data]:
        emulator.feed(piece)
    screen = seen(emulator)
    return "\n".join([*screen.above, *screen.lines])


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("10%\r50%\r100%", "100%"),
        ("\x1b[1;31mred\x1b[0m \x1b[38:5:1mé漢\x1b[m", "red é漢"),
        ("\u2714\ufe0f passed", "\u2714 passed"),
        (">>> ", ">>> "),
        ("x" * 45, "x" * 45),
        ("1\r\n2\r\n3\r\n4\r\n5\r\n6", "1\n2\n3\n4\n5\n6"),
        ("$ vi\r\n\x1b[?1049h\x1b[Hfile\x1b[?1049l$", "$ vi\n$"),
        ("old\r\n\x1b[?1049h\x1b[Hfile", "file"),
        ("a\x1b[4b", "aaaaa"),
        ("a\r\nb\r\nc\x1b[2;3r\x1b[S\x1b[r", "a\nc"),
        ("a\r\n\r\nc\x1b[H\x1b[M", "\nc"),
        ("\x1b[>4;2m\x1b[?4m\x1b[<u\x1bP+q544e\x1b\\\x1b]52;c;AAAA\x07\x1b[1;2;3A\x1b[2 qok", "ok"),
    ],
)
def test_a_screen_shows_what_a_person_would_see(printed, shown):
    assert after(printed) == after(printed, bytewise=True) == shown


@pytest.mark.parametrize(
    "printed",
    [
        f"key={TOKEN}!",
        f"{TOKEN[:9]}\x1b[31m{TOKEN[9:]}",
        f"{TOKEN[:20]}\r\n{TOKEN[20:]}",
        f"key={TOKEN}\r\n\r\n\r\nend",
        f"\x1b[?7lkey={TOKEN[:16]}\r\nend",
        f"key={TOKEN[:12]}",
    ],
    ids=["wrapped", "coloured", "wrapped by the program", "half scrolled off", "cut", "half printed"],
)
def test_a_secret_is_masked_however_it_lies_on_the_screen(printed):
    shown = after(printed)
    assert "[masked:TOKEN:" in shown or "key=…" in shown
    assert not any(TOKEN[at : at + 4] in shown for at in range(len(TOKEN) - 3))


def test_news_leaves_out_the_old_prompt_and_the_echo_and_queries_are_answered():
    answers = []
    emulator = Emulator(4, 20, answers.append)
    emulator.feed(b">>> ")
    emulator.note_input("6*7\r")
    emulator.feed(b"6*7\r\n")
    assert seen(emulator).news == ""
    emulator.feed(b"42\r\n>>> \x1b[6n")
    assert (seen(emulator).news, answers) == ("42\n>>> ", ["\x1b[3;5R"])
    assert emulator.spelled("\x1b[A") == "\x1b[A"
    emulator.feed(b"\x1b[?1h")
    assert emulator.spelled("\x1b[A") == "\x1bOA"


def test_what_a_person_types_is_hidden_as_an_echo_and_wherever_it_comes_again():
    emulator, keyboard = Emulator(4, 40, lambda _: None), Keyboard()
    typed = [*keyboard.follow("huntx\x7fr2\x1b[D\x1bODe\r", "Password: ", silent=False)]
    typed += keyboard.follow("ls\r", "~/passes$ ", silent=False)
    assert typed == [("hunter2", True), ("ls", False)]
    emulator.feed(b"Password: ")
    emulator.private_lines = 1
    emulator.feed(b"h u n t\r\nGot hunter2.")
    assert seen(emulator, ["hunter2"]).lines == ["Password: [typed by the user]", "Got [typed by the user]."]


@tool
async def size_of_a_terminal(ctx: ToolContext):
    await ctx.workspace.start(ctx.key, in_terminal(Command(["stty", "size"], ctx.workspace.root), 7, 33))
    terminal, mask = ctx.workspace.terminal(ctx.key), ctx.mask
    screen = await terminal.screen(mask)
    while screen.exit_code is None:
        screen = await terminal.screen(mask, after=screen, patience=1)
    return f"{screen.lines[0]}, {screen.exit_code}"


async def test_a_tool_can_start_a_command_on_a_terminal(tools):
    await tools.open("local", size_of_a_terminal)
    assert (await tools("size_of_a_terminal")).text == "7 33, 0"
