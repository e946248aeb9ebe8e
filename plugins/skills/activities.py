"""Finds skills and loads them."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from ...plugin import (
    LOOK,
    SURVEY,
    Findings,
    Nothing,
    PerdureError,
    ProjectReader,
    ToolContext,
    ToolError,
    config_folder,
    documents,
    explain,
    front_matter,
    hook,
    implements,
    look_around,
    one_line,
    paths,
    printable_path,
    tool,
)
from .records import LOAD_SKILL, SHIPPED, Catalog, Config, Invoke, Loaded, Skill

PROJECT_FOLDERS = (".perdure/skills", ".agents/skills", ".claude/skills")
MAX_FILE_BYTES = 128 * 1024
MAX_DESCRIPTION_CHARS = 1024


class FrontMatter(BaseModel):
    name: str = Field(pattern=r"^\w+(-\w+)*$", max_length=64)
    description: str = Field(min_length=1)
    disable_model_invocation: bool = False
    user_invocable: bool = True


@dataclass(frozen=True)
class Document:
    skill: Skill
    body: str
    folder: Path | None

    @property
    def text(self) -> str:
        where = f' folder="{printable_path(self.folder)}"' if self.folder else ""
        body = self.body.replace("${CLAUDE_SKILL_DIR}", printable_path(self.folder or Path()))
        unrun = "\nWhere it has !`command`, run that yourself for the output." if " !`" in body else ""
        return f'<skill name="{self.skill.name}"{where}>\n{body}\n</skill>{unrun}'


@implements(SURVEY)
async def survey(ctx: ToolContext, _: Nothing) -> Findings:
    return await look_around(ctx)


@hook(LOOK)
async def list_skills(ctx: ToolContext) -> Catalog:
    project = await ProjectReader.of_project(ctx)
    skills = tuple(document.skill for _, document in sorted((await _collect(ctx, project)).items()))
    return Catalog(skills=skills, problems=tuple(project.problems))


@tool(parallel=True, read_only=True, summary="name", on_demand="load a skill")
async def skill(ctx: ToolContext, name: Annotated[str, Field(description="From the list of skills.")]) -> str:
    """Load a skill's instructions. Paths in them are relative to the skill's folder."""
    return (await _load(ctx, name, by_user=False)).text


@implements(LOAD_SKILL)
async def load_for_user(ctx: ToolContext, request: Invoke) -> Loaded:
    document = await _load(ctx, request.name, by_user=True)
    return Loaded(name=document.skill.name, text=document.text)


async def _load(ctx: ToolContext, name: str, *, by_user: bool) -> Document:
    project = await ProjectReader.of_project(ctx)
    allowed = {
        key: document
        for key, document in (await _collect(ctx, project)).items()
        if (document.skill.for_user if by_user else document.skill.for_model)
    }
    if document := allowed.get(name.lower()):
        return document
    causes = [problem for problem in project.problems if name.lower() in problem.lower()]
    raise ToolError(" ".join([documents.unknown("skill", name, allowed), *causes]), code="UNKNOWN_SKILL")


async def _collect(ctx: ToolContext, project: ProjectReader) -> dict[str, Document]:
    """By name. Of two with one name, the first counts."""
    documents: dict[str, Document] = {}
    limit = ctx.config(Config).max_skills
    async for path, name, text in _sources(ctx, project):
        try:
            document = _parse(text, name, path.parent if path.is_absolute() else None)
        except PerdureError as error:
            project.skip(path, str(error))
            continue
        if len(documents) == limit:
            project.skip(path, f"there are more than {limit} skills, so this and all later ones are left out")
            break
        documents.setdefault(document.skill.name, document)
    return documents


async def _sources(ctx: ToolContext, project: ProjectReader) -> AsyncIterator[tuple[Path, str, str]]:
    """The path, default name and text of each skill, in order of priority."""
    user, bases = project.of_user(ctx), dict.fromkeys((ctx.workspace.root, project.root))
    own = (
        *ctx.config(Config).folders,
        config_folder() / "skills",
        "~/.agents/skills",
        paths.claude_folder() / "skills",
    )
    folders = [(project, base / name) for base in bases for name in PROJECT_FOLDERS]
    folders += [(user, await user.workspace.resolve(name)) for name in own]
    for reader, folder in folders:
        for name in await reader.names(folder):
            entry = folder / name
            if name.startswith(".") or name.lower() == "readme.md":
                continue
            single = entry.suffix.lower() == ".md"
            for path in [entry] if single else await reader.find(entry, "SKILL.md"):
                if (text := await reader.text(path, MAX_FILE_BYTES)) is not None:
                    yield path, printable_path(Path(entry.stem if single else name)), text
    for plugin in ctx.session.composition.entries:
        for name, text in plugin.prompts.items():
            if name.startswith(SHIPPED):
                yield Path(plugin.id, name), name.removeprefix(SHIPPED), text


def _parse(text: str, default_name: str, folder: Path | None) -> Document:
    fields, body = front_matter(text)
    if folder and folder.parent.parent.name in (".claude", paths.claude_folder().name):
        # Claude Code needs neither field, and allows spaces in a name.
        fields = {"description": body.partition("\n\n")[0].lstrip("# ")} | (fields or {})
        fields["name"] = "-".join(str(fields.get("name") or default_name).split())
    if fields is None:
        raise PerdureError("it must start with front matter: a description between two lines of ---")
    try:
        given = FrontMatter.model_validate({"name": default_name} | fields)
    except ValidationError as error:
        raise PerdureError(f"in its front matter, {explain(error)}") from None
    skill = Skill(
        name=given.name.lower(),
        description=one_line(given.description, MAX_DESCRIPTION_CHARS),
        for_model=not given.disable_model_invocation,
        for_user=given.user_invocable,
    )
    return Document(skill, body, folder)
