"""`models`, `login` and `logout`."""

import os
import select
import sys
from codecs import BOM_UTF8
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from .invoke import AsJson, Commands
from .terminal import is_interactive, note, say, say_json

if TYPE_CHECKING:
    from ...core.models import Offered

app = Commands()

MAX_KEY_BYTES = 8192
KEY_SECONDS = 3

Provider = Annotated[
    str | None, typer.Argument(metavar="PROVIDER", help="Such as deepseek, ollama or local.")
]
ProviderOrForge = Annotated[
    str | None,
    typer.Argument(
        metavar="PROVIDER", help="Such as deepseek, ollama or local. Or a forge, such as github.com."
    ),
]


@app.command()
async def models(provider: Provider = None, json: AsJson = False) -> None:
    """List the models of your providers, with their windows and prices."""
    from ...core.config import load_settings
    from ...core.models import offers
    from ...core.providers import routes
    from ..configuration import table
    from ..login import known_name

    settings = load_settings()
    names = [known_name(provider, list(routes(settings.providers, os.environ)))] if provider else None
    found = await offers(settings, names)
    if json:
        say_json(found.to_json())
        return
    heading = ("MODEL", "WINDOW", "OUTPUT", "IMAGES", "$/M IN", "$/M OUT")
    say("\n".join(table(heading, *map(_row, found.models))))
    for name, problem in found.problems.items():
        note(f"{name} gave no list: {problem}", color="yellow")


def _row(model: "Offered") -> tuple[str, ...]:
    counts = (f"{count:,}" if count else "-" for count in (model.context_window, model.max_output))
    images = {True: "yes", False: "no", None: "-"}[model.accepts_images]
    rates = (f"{model.price.input:g}", f"{model.price.output:g}") if model.price else ("-", "-")
    return (model.name, *counts, images, *rates)


@app.command()
def login(
    context: typer.Context,
    provider: ProviderOrForge = None,
    model: Annotated[str | None, typer.Option("--model", metavar="NAME", help="Which of its models.")] = None,
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="A server of your own.")] = None,
    key_stdin: Annotated[
        bool, typer.Option("--key-stdin", help="Wait for the key on standard input, also for your server.")
    ] = False,
    file: Annotated[
        bool, typer.Option("--file", help="Keep the key in a private file, not the keyring.")
    ] = False,
    default: Annotated[bool, typer.Option(help="Make it the default model.")] = True,
) -> None:
    """Choose a provider, try it with one request, and remember it and its key. Or store a forge's token."""
    import asyncio

    from ..login import Login, route_of
    from .first_run import Dialogue

    if provider and _is_forge(provider):
        if model or base_url:
            raise typer.BadParameter(f"{provider} is taken for a forge, which has no --model or --base-url")
        _log_in_to_forge(provider, key_stdin=key_stdin, in_file=file)
        return
    dialogue = Dialogue(context.obj, default=default, in_file=file)
    name, _, its_model = (provider or "").partition("/")  # As `--model` and the list of models write it.
    given = Login(provider=name or None, base_url=base_url, model=model or its_model or None)
    if is_interactive() and not key_stdin:
        dialogue.ask(given)
        return
    variable = route_of(given)[1].key_env
    key = _piped_key(patient=key_stdin) if key_stdin or variable else None
    asyncio.run(dialogue.adopt(given.replace(key=key or os.environ.get(variable or ""))))


def _is_forge(name: str) -> bool:
    """No provider's name has a dot or a colon."""
    return any(mark in name.partition("/")[0] for mark in ".:")


def _log_in_to_forge(address: str, *, key_stdin: bool, in_file: bool) -> None:
    import asyncio

    from .. import forge_login

    shell = forge_login.in_shell(address)
    if is_interactive() and not key_stdin:
        hint = f"Enter takes the one in {shell.source}" if shell else "it is not shown"
        token = typer.prompt(f"The token ({hint})", "", hide_input=True, show_default=False, err=True)
    else:
        token = _piped_key(patient=key_stdin)
    note("\n".join(asyncio.run(forge_login.log_in(address, token, in_file=in_file))))


def _piped_key(*, patient: bool) -> str:
    """A script's standard input may be a pipe that nobody writes to or closes."""
    from ...core.errors import SetupError

    if sys.stdin is None:
        return ""
    with suppress(OSError):
        if not (patient or select.select([sys.stdin], [], [], KEY_SECONDS)[0]):
            note(f"No key came on standard input in {KEY_SECONDS} s. --key-stdin waits for one.")
            return ""
    data = b""
    while not data.removeprefix(BOM_UTF8).strip() and (line := sys.stdin.buffer.readline(MAX_KEY_BYTES + 1)):
        data = line
    if len(data) > MAX_KEY_BYTES:
        raise SetupError(f"standard input has over {MAX_KEY_BYTES:,} bytes, which is too long for a key")
    return data.decode("utf-8-sig", errors="replace").strip()


@app.command()
async def logout(provider: ProviderOrForge = None) -> None:
    """Delete a provider's stored key, and stop using it by default. Or delete a forge's token."""
    from ..login import log_out

    if provider and _is_forge(provider):
        from .. import forge_login

        say("\n".join(await forge_login.log_out(provider)))
        return
    say("\n".join(await log_out(provider)))
