"""From no model to a finished task, at a real terminal and on a local stack of its own."""

from perdure.testing import call, error
from support.plugins import needs
from support.shell import Shell
from support.waiting import eventually

KEY = "sk-the-right-key-1234"


@needs("switch")
async def test_perdure_asks_for_a_model_tries_it_and_remembers_it(terminal, model, tmp_path):
    model.pages["/v1/models"] = {"data": [{"id": "deepseek-flash"}, {"id": "deepseek-v4-pro"}]}
    model.add(
        error(401, "Authentication Fails"), "OK", call("write", file_path="made.txt", content="hi"), "Made."
    )
    with Shell(tmp_path) as shell:
        shell.env["DEEPSEEK_BASE_URL"] = model.base_url
        screen = terminal(shell)
        await screen.shows("1. DeepSeek", "A small model on this machine", "Number:")
        screen.press("1\r")
        await screen.shows("The API key")
        screen.press("sk-a-wrong-key-of-some-length\r")
        await screen.shows("answered 401", "Nothing was stored")
        screen.press("1\r")
        await eventually(lambda: screen.text.count("The API key") == 2, "the second question")
        screen.press(f"{KEY}\r")
        await screen.rests("deepseek/deepseek-flash answers")
        screen.press("Make a file.\r")
        await screen.rests("Made.")
        screen.press("/model pro")
        await screen.shows("deepseek/deepseek-v4-pro")
        screen.press("\x03")
        await screen.rests()
        await screen.leave()
        assert "deepseek/deepseek-v4-pro" in shell.run("models")
        shell.run("logout")
        assert "set a default" in shell.refused("run", "Again.")
    assert (shell.cwd / "made.txt").read_text() == "hi"
    assert model.requests[-1].headers["authorization"] == f"Bearer {KEY}"
    assert b"sk-" not in screen.raw
