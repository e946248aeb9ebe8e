"""Subagent definitions: offering them to a parent, and holding a child to its own."""

from dataclasses import replace

from pydantic import JsonValue

from ....plugin import Agent, ToolSpec, as_object, briefing_bytes, fair_share, shorten
from ..names import covers, names_of
from ..records import AgentType

MAX_CATALOG_BYTES = 16_384
_PLUMBING = ("report", "load_tools", "run_code")
"""They do nothing by themselves."""
_WITH_BASH = ("job_output", "job_list", "job_kill", "terminal_read", "terminal_close")
_ARGUMENT = "subagent_type"


def may_use(role: AgentType, spec: ToolSpec, arguments: JsonValue = None) -> bool:
    """One with a list of tools starts no subagent, which would have them all."""
    if spec.name in _PLUMBING or (role.tools is None and not role.disallowed):
        return True
    names = (*names_of(spec.name, spec, arguments), *(["Bash"] if spec.name in _WITH_BASH else []))
    if covers((*role.disallowed, "Agent", "Workflow"), names[:1]):
        return False
    return role.tools is None or covers(role.tools, names)


def offer_types(agent: Agent, types: tuple[AgentType, ...]) -> None:
    """The tool has the argument only while there is something to choose."""
    if (tool := agent.tools.get("subagent", nested=True)) is None:
        return
    fields = dict(as_object(tool.spec.parameters.get("properties")))
    if not (fields.pop(_ARGUMENT, None) or types):
        return
    if types:
        room = briefing_bytes(agent.state, MAX_CATALOG_BYTES, 0.03)
        share = max(fair_share([len(one.description) for one in types], room), 40)
        lines = [f"- {one.name}: {shorten(one.description, share)}" for one in types]
        about = "\n".join(["Choose one whose description fits the task, or leave it out.", *lines])
        fields[_ARGUMENT] = {"type": "string", "enum": [one.name for one in types], "description": about}
    agent.tools.remove("subagent")
    agent.tools.add(
        replace(tool, spec=tool.spec.replace(parameters=tool.spec.parameters | {"properties": fields}))
    )
