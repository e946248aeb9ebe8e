"""The flags that choose a session's options, defined once for every command that starts one."""

import dataclasses
import functools
import inspect
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from .terminal import note

if TYPE_CHECKING:
    from ...core.options import Options

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def duration(text: str) -> float:
    found = re.fullmatch(r"(\d*\.?\d+) ?([smhd]?)", text.strip().lower())
    if not found or not float(found[1]):
        raise typer.BadParameter("give seconds, or a time such as 90s, 30m, 8h or 2d")
    return float(found[1]) * _SECONDS[found[2]]


def _host(text: str) -> str:
    from ...plugins.sandbox.records import host_pattern

    try:
        host_pattern(text)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--allow-host") from None
    return text


def _flag(metavar: str | None, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, **more)


@dataclasses.dataclass(frozen=True)
class SessionFlags:
    cwd: Annotated[str | None, _flag("DIR", "The folder to work in. By default, this one.")] = None
    model: Annotated[str | None, _flag("[PROVIDER/]NAME", "The model.", "--model")] = None
    base_url: Annotated[str | None, _flag("URL", "Any Chat Completions endpoint.")] = None
    context_window: Annotated[int | None, _flag("N", "The model's window, in tokens.", min=1)] = None
    effort: Annotated[str | None, _flag("LEVEL", "How hard the model reasons.")] = None
    preset: Annotated[str | None, _flag("NAME", "The plugins: standard, minimal or your own.")] = None
    profile: Annotated[str | None, _flag("NAME", "review, unattended, or one from your config.")] = None
    patch: Annotated[list[Path] | None, _flag("FILE", "Change the preset. Repeatable.")] = None
    output_schema: Annotated[Path | None, _flag("FILE", "A JSON Schema for the answer.")] = None
    permission: Annotated[
        Literal["read-only", "workspace-write", "danger-full-access"] | None,
        _flag("LEVEL", "read-only, workspace-write (the default) or danger-full-access."),
    ] = None
    approvals: Annotated[
        Literal["ask", "never"] | None, _flag("ask|never", "With never, what needs approval is rejected.")
    ] = None
    add_dir: Annotated[list[str] | None, _flag("DIR", "Another folder to write to. Repeatable.")] = None
    allow_host: Annotated[list[str] | None, _flag("NAME", "A host for commands. Repeatable.")] = None
    max_steps: Annotated[int | None, _flag("N", "The session's budget of steps.", min=1)] = None
    max_tokens: Annotated[int | None, _flag("N", "The session's budget of tokens.", min=1)] = None
    max_cost: Annotated[float | None, _flag("AMOUNT", "The session's budget of money.")] = None
    timeout: Annotated[
        float | None, _flag("TIME", "The session's budget of time, such as 90s or 8h.", parser=duration)
    ] = None
    worktree: Annotated[bool, _flag(None, "Work in a git worktree of its own.", "--worktree")] = False
    workspace: Annotated[str | None, _flag("NAME", "The workspace worker that has the files.")] = None

    @property
    def has_budget(self) -> bool:
        return any((self.max_steps, self.max_tokens, self.max_cost, self.timeout))

    async def settle(self, id: str) -> "Options":
        """The options for this session. A missing model or folder is an error before any stack starts."""
        from ...store import open_store
        from ..connection import is_local
        from ..starting import on_this_machine
        from .local_model import prepare_for

        async with await open_store() as store:
            new = await store.session(id) is None
        if not new and (self.profile or self.patch):
            note(f"{id} exists, so it keeps the profile and patches that it started with.", color="yellow")
        options = self.options(new=new)
        if not is_local():
            return options
        settled = on_this_machine(options) if new else options
        if new or (self.model or "").lower().partition("/")[0] == "local":
            await prepare_for(settled)
        return settled

    def options(self, *, new: bool) -> "Options":
        """Only a `new` session defaults to the current folder."""
        from ...core.config import save_patch
        from ...core.options import Options

        same = {name: value for name, value in vars(self).items() if name in Options.model_fields}
        cwd = self.cwd or ("." if new and not self.workspace else None)
        converted = {
            "cwd": cwd and self._folder(cwd),
            "add_dirs": [self._folder(folder) for folder in self.add_dir] if self.add_dir else None,
            "allow_hosts": list(map(_host, self.allow_host)) if self.allow_host else None,
            "patches": [save_patch(path) for path in self.patch] if self.patch else None,
            "output_schema": _read_schema(self.output_schema) if self.output_schema else None,
            "worktree": self.worktree or None,
        }
        if self.base_url and not re.fullmatch(r"https?://\S+", self.base_url):
            raise typer.BadParameter("it must start with http:// or https://", param_hint="--base-url")
        return Options.model_validate(same | converted)

    def _folder(self, path: str) -> str:
        """A workspace worker's paths mean nothing on this machine."""
        from ..starting import full_path

        return path if self.workspace else full_path(path)


def with_session_flags(command: Callable[..., object]) -> Callable[..., object]:
    """Show typer a flag for each field, in place of the command's keyword `flags: SessionFlags`."""
    fields = inspect.signature(SessionFlags).parameters

    @functools.wraps(command)
    def gather(**arguments: Any) -> object:
        flags = SessionFlags(**{name: arguments.pop(name) for name in fields})
        return command(flags=flags, **arguments)

    parameters = [
        expanded.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for parameter in inspect.signature(command).parameters.values()
        for expanded in (fields.values() if parameter.name == "flags" else [parameter])
    ]
    gather.__dict__["__signature__"] = inspect.Signature(parameters)
    gather.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gather


def _read_schema(path: Path) -> dict[str, Any]:
    from ...core.errors import SetupError, TooLarge
    from ...plugins.output_schema.records import MAX_SCHEMA_BYTES, ensure_usable

    with path.open("rb") as file:
        data = file.read(MAX_SCHEMA_BYTES + 1)
    if len(data) > MAX_SCHEMA_BYTES:
        raise TooLarge(f"{path} is over the limit of {MAX_SCHEMA_BYTES // 1024} KiB for a schema")
    try:
        schema = json.loads(data)
        if not isinstance(schema, dict):
            raise SetupError(f"{path} must hold a JSON object")
        ensure_usable(schema)
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path} is not JSON: {error}") from None
    return schema
