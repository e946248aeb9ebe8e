"""`make run`: one task, with the configured model or else with the local one.

The task and its folder come in TASK_TEXT and TASK_DIR, so that no shell ever reads them.
"""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from perdure.core import endpoints
from perdure.core.config import Settings, load_settings
from perdure.core.errors import PerdureError, SetupError
from perdure.core.options import Options
from perdure.core.providers import LOCAL
from perdure.core.stacking import with_defaults

DEMO_TASK = "Create a file hello.txt that says: Hello from Perdure"


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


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
    note("No provider is configured, so this runs on the local model. `perdure login` sets up another.")
    return perdure_run("--model", LOCAL, "--cwd", folder, "--", task)


def has_model(settings: Settings) -> bool:
    """A model that is named wrongly counts, so that the user hears what is wrong with it."""
    options = with_defaults(settings, Options())
    try:
        endpoints.choose(settings, options)
    except SetupError:
        return bool(options.model or options.base_url or settings.model)
    return True


def perdure_run(*arguments: str) -> int:
    """Wait for the command even after a signal, which it answers by cancelling its turn."""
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
