"""`make run`: one task, with the configured model or else with the small local one.

The task and its folder come in TASK_TEXT and TASK_DIR, so that no shell ever reads them.
"""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import local_model
import tomli_w
from local_model import note

from perdure.core.config import Settings, load_settings
from perdure.core.drafts import resolve
from perdure.core.errors import PerdureError, SetupError
from perdure.core.options import Options
from perdure.core.providers import choose
from perdure.core.stacking import with_defaults
from perdure.discovery import load_plugins

DEMO_TASK = "Use the write tool to create the file hello.txt with the content: Hello from Perdure"
TOOLS = ("read", "write", "edit", "bash")
"""A model this small chooses well only among few tools, and only after a short prompt."""
PERSONA = "You are a coding agent. Use the tools to do the task, with paths relative to the current folder."


def main() -> int:
    task, folder = os.environ.pop("TASK_TEXT", "").strip(), os.environ.pop("TASK_DIR", "")
    if task:
        return run_task(task, folder or ".")
    scratch = Path(folder or tempfile.mkdtemp(prefix="perdure-demo-"))
    note(f"No TASK was given, so here is a small one, in {scratch}:\n  {DEMO_TASK}")
    if code := run_task(DEMO_TASK, str(scratch)):
        return code
    result = scratch.expanduser() / "hello.txt"
    if not result.is_file():
        raise PerdureError(f"The model did not create {result}.")
    note(f"{result} now holds: {result.read_text(errors='replace')!r}")
    return 0


def run_task(task: str, folder: str) -> int:
    if not Path(folder).expanduser().is_dir():
        raise SetupError(f"DIR={folder} is not a folder.")
    settings = load_settings()
    if has_model(settings):
        return perdure_run("--cwd", folder, "--", task)
    note(f"No provider is configured, so this runs on {local_model.NAME}, a tiny local model.")
    note("For real work, set a key such as DEEPSEEK_API_KEY. See docs/models.md.")
    with tempfile.TemporaryDirectory() as temporary, local_model.serve() as base_url:
        patch = Path(temporary, "small-model.toml")
        patch.write_text(small_model_patch(settings), encoding="utf-8")
        model = (
            "--base-url",
            base_url,
            "--model",
            local_model.NAME,
            "--context-window",
            str(local_model.WINDOW),
        )
        return perdure_run(*model, "--preset", "standard", "--patch", str(patch), "--cwd", folder, "--", task)


def has_model(settings: Settings) -> bool:
    """A model that is named wrongly counts, so that the user hears what is wrong with it."""
    options = with_defaults(settings, Options())
    try:
        choose(options, settings.model, settings.providers, os.environ)
    except SetupError:
        return bool(options.model or options.base_url or settings.model)
    return True


def small_model_patch(settings: Settings) -> str:
    """Hide every other tool. No plugin is disabled, so the sandbox and approvals stay as they are."""
    offered = resolve(settings, load_plugins(), Options(preset="standard"), ()).composition.tools
    patches: list[dict[str, object]] = [
        {"id": id, "tools": [tool.name for tool in offered if tool.plugin == id and tool.name in TOOLS]}
        for id in sorted({tool.plugin for tool in offered})
    ]
    return tomli_w.dumps({"patch": [*patches, {"id": "persona", "prompts": {"persona": PERSONA}}]})


def perdure_run(*arguments: str) -> int:
    """The model must outlive the command, which answers a signal by cancelling its turn."""
    with subprocess.Popen([sys.executable, "-P", "-m", "perdure", "run", *arguments]) as command:
        # The terminal sends Ctrl-C to the command too.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: command.terminate())
    return command.returncode


if __name__ == "__main__":
    try:
        sys.exit(main())
    except PerdureError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
