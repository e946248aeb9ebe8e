"""Finds instruction files: from the project's root down to the working folder, and below it on demand."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

from ....plugin import (
    LOOK,
    SURVEY,
    TOOL_BODY,
    Findings,
    Message,
    Nothing,
    ProjectReader,
    Source,
    ToolContext,
    ToolOutput,
    briefing_bytes,
    config_folder,
    digest_of,
    hook,
    implements,
    look_around,
    printable_path,
)
from ..records import MAX_FILE_BYTES, WINDOW_SHARE, Config, File, Files, fit, quote
from .imports import Importer

MAX_NESTED_BYTES = 256 * 1024
"""The most instructions that one call brings. Broader folders wait for the next call."""
FILE_TOOLS = ("read", "write", "edit")


@implements(SURVEY)
async def survey(ctx: ToolContext, _: Nothing) -> Findings:
    return await look_around(ctx)


@hook(LOOK)
async def find_files(ctx: ToolContext) -> Files:
    config, project = ctx.config(Config), await ProjectReader.of_project(ctx)
    limit = briefing_bytes(ctx.session, config.max_bytes, WINDOW_SHARE)
    own = await _files_in(project.of_user(ctx), config_folder(), ("AGENTS.md",))
    found: dict[Path, File] = {}
    for folder in _descent(project.root, ctx.workspace.root):
        found |= await _files_in(project, folder, config.names)
    importer = Importer(project, [*own.values(), *found.values()], limit)
    files, losses = fit([*own.values(), *await _with_imports(importer, found)], limit)
    return Files(files=tuple(files), problems=(*project.problems, *losses))


@hook(TOOL_BODY)
async def add_nested_files(ctx: ToolContext, next: Callable[[], Awaitable[ToolOutput]]) -> ToolOutput:
    """When a file is read or changed, the model gets its folders' instructions unless it has them."""
    output = await next()
    meta = output.meta or {}
    if ctx.name not in FILE_TOOLS or output.error or not isinstance(path := meta.get("path"), str):
        return output
    folder, cwd = Path(path).parent, ctx.workspace.root
    if cwd.is_relative_to(folder):
        return output
    project, messages, size = await ProjectReader.of_project(ctx), list[Message](), 0
    for nested in reversed(_descent(project.root, folder)):
        if not cwd.is_relative_to(nested) and (message := await _news_of(ctx, project, nested)):
            if (size := size + len(message.to_json())) > MAX_NESTED_BYTES:
                break
            messages.insert(0, message)
    return output.replace(
        additional_contexts=(*(output.additional_contexts or ()), *messages) or None,
        meta=meta | {"instruction_problems": [*project.problems]} if project.problems else meta,
    )


async def _news_of(ctx: ToolContext, project: ProjectReader, folder: Path) -> Message | None:
    config, name = ctx.config(Config), f"{ctx.entry.id}:{printable_path(folder)}"
    limit = briefing_bytes(ctx.session, config.max_bytes, WINDOW_SHARE)
    found = await _files_in(project, folder, config.names)
    files = await _with_imports(Importer(project, found.values(), limit), found)
    version = digest_of(quote(files).encode())[:16] if files else "gone"
    if version == (ctx.session.mark_of(name) or "gone"):
        return None
    files, losses = fit(files, limit)
    project.problems += losses
    template = ctx.entry.prompts["nested" if files else "nested_gone"]
    text = template.replace("{{folder}}", printable_path(folder)).replace("{{files}}", quote(files))
    return Message.of(text, source=Source(kind="plugin", name=name, mark=version))


async def _files_in(reader: ProjectReader, folder: Path, names: Sequence[str]) -> dict[Path, File]:
    """Files with the same text, such as a link to a sibling, count once."""
    paths: dict[str, Path] = {}
    for path in await reader.find(folder, *names):
        if text := await reader.text(path, MAX_FILE_BYTES):
            paths.setdefault(text, path)
    return {path: File(path=printable_path(path), text=text) for text, path in paths.items()}


async def _with_imports(importer: Importer, found: Mapping[Path, File]) -> list[File]:
    files: list[File] = []
    for path, file in found.items():
        files += [*await importer.imported_by(path, file.text), file]
    return files


def _descent(root: Path, folder: Path) -> list[Path]:
    return [one for one in (*reversed(folder.parents), folder) if one.is_relative_to(root)]
