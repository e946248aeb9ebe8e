"""The catalog of skills."""

from pydantic import Field

from ...plugin import Effect, Finding, Record, Surveyed, Typed

SHIPPED = "skill-"
"""Any plugin's prompt whose name starts with this is a skill, front matter included."""


class Config(Typed):
    folders: tuple[str, ...] = ()
    """More folders of skills, searched after the project's and before the user's."""
    max_skills: int = Field(default=200, ge=1, le=500)


class Skill(Record):
    name: str
    description: str
    for_model: bool = True
    for_user: bool = True


class Catalog(Finding):
    skills: tuple[Skill, ...] = ()


class KnownSkills(Surveyed[Catalog]):
    plugin = "skills"
    finding: Catalog = Catalog()


class Invoke(Record):
    name: str


class Loaded(Record):
    name: str
    text: str


LOAD_SKILL = Effect("load_skill", Invoke, Loaded)
