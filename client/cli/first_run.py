"""The questions that set up a model at the terminal."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass

import typer

from ...core import keys
from ...core.errors import SetupError
from ...core.options import Options
from ...core.providers import LOCAL
from ..connection import is_local
from ..login import HOSTED, USUAL_SERVER, Login, Trial, lacks_model, log_in, models_at, route_of
from . import local_model
from .terminal import is_interactive, note

_SERVER = "A server of your own: Ollama, llama.cpp, LM Studio, vLLM, a gateway"
_LISTED = 30


def ask_if_no_model(options: Options, trial: Trial) -> None:
    """With a server of the user's own, the keys belong on its workers."""
    if is_interactive() and is_local() and lacks_model(options):
        note("Perdure has no model yet.")
        Dialogue(trial).ask(Login())


@dataclass(frozen=True)
class Dialogue:
    trial: Trial
    default: bool = True
    in_file: bool = False

    def ask(self, given: Login) -> None:
        """Ask for what `given` leaves open. After a failure that new answers could mend, ask again."""
        while True:
            try:
                asyncio.run(self.adopt(_completed(given), chosen_here=given.provider is None))
                return
            except SetupError as error:
                if (given.provider or given.base_url) and error.code != "AUTH":
                    raise
                note(f"{error}\nNothing was stored. Try again, or leave with Ctrl-C.\n", color="red")

    async def adopt(self, login: Login, *, chosen_here: bool = False) -> None:
        """`chosen_here` says that the user picked it from the list, and so saw what it installs."""
        if route_of(login)[1].protocol == LOCAL:
            login = login.replace(model=await local_model.prepare(login.model, install=chosen_here))
        note("Trying it with one request…", color="dim")
        done = await log_in(login, self.trial, default=self.default, in_file=self.in_file)
        note(f"{done.model} answers.", color="green")
        note("\n".join(done.notes), end="\n" if done.notes else "")


def _completed(login: Login) -> Login:
    if not (login.provider or login.base_url):
        labels = [*(f"{label}, with an API key" for label in HOSTED.values()), _SERVER, local_model.label()]
        provider = [*HOSTED, None, LOCAL][_pick("Which shall it use?", labels)]
        address = None if provider else _prompt("Its address", USUAL_SERVER)
        login = login.replace(provider=provider, base_url=address)
    name, route = route_of(login)
    if route.protocol == LOCAL:
        return login
    if route.key_env or (route.key_env is None and name != "ollama"):
        login = login.replace(key=_key(name, route.key_env))
    if login.model or route.model:
        return login
    try:
        names = asyncio.run(models_at(login))
    except SetupError as error:
        if error.code != "NO_LIST":
            raise
        return login.replace(model=_prompt("The server lists no models. The model's name"))
    if len(names) > _LISTED:
        note(", ".join(names))
        return login.replace(model=_prompt("Which model"))
    return login.replace(model=names[_pick("Which model?", names) if len(names) > 1 else 0])


def _key(provider: str, variable: str | None) -> str | None:
    from_shell = os.environ.get(variable or "", "").strip()
    if from_shell:
        hint = f"Enter takes the one in {variable}"
    elif provider in keys.stored():
        hint = "Enter keeps the stored one"
    else:
        hint = "it is not shown" if variable else "Enter if it needs none"
    return _prompt(f"The API key ({hint})", "", hidden=True) or from_shell or None


def _pick(question: str, labels: Sequence[str]) -> int:
    note("\n".join([question, *(f"  {number}. {label}" for number, label in enumerate(labels, 1))]))
    numbers = [str(number) for number in range(1, len(labels) + 1)]
    while (answer := _prompt("Number")) not in numbers:
        note(f"Give a number from 1 to {len(labels)}.", color="yellow")
    return numbers.index(answer)


def _prompt(text: str, default: str | None = None, *, hidden: bool = False) -> str:
    return typer.prompt(text, default, hide_input=hidden, show_default=bool(default), err=True).strip()
