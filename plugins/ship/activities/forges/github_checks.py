"""GitHub's two kinds of check, commit statuses and check runs, as one list."""

from typing import Literal

from .....plugin import shorten
from ...forge import Check
from .logs import end_of
from .reading import Data
from .shared import RestForge

ACTIONS = "github-actions"
_WORST_FIRST = ("failed", "pending", "passed")


async def on_commit(forge: RestForge, commit: str) -> list[Check]:
    """Of several checks with one name, as from a push and from the pull request, the worst counts."""
    # In this order, so that a workflow which has ended has all of its check runs in the next list.
    workflows = await forge.every_if_allowed("/actions/runs", {"head_sha": commit}, "workflow_runs")
    runs = await forge.every(f"/commits/{commit}/check-runs", {"filter": "latest"}, "check_runs")
    statuses = await forge.every(f"/commits/{commit}/status", inside="statuses")
    checks = [
        *map(_of_run, _current(runs, workflows)),
        *_unfinished(workflows, runs),
        *map(_of_status, statuses),
    ]
    by_name: dict[str, Check] = {}
    for check in sorted(checks, key=lambda check: (check.name, _WORST_FIRST.index(check.state))):
        by_name.setdefault(check.name, check)
    return list(by_name.values())


async def log_at(forge: RestForge, place: str) -> str:
    kind, _, number = place.partition(":")
    if kind == "job":
        return await end_of(forge.api.download(f"{forge.path}/actions/jobs/{int(number)}/logs"))
    output = (await forge.api.get(f"{forge.path}/check-runs/{int(number)}"))["output"]
    notes = await forge.api.get(f"{forge.path}/check-runs/{int(number)}/annotations", {"per_page": 100})
    notes.sort(key=lambda note: note["annotation_level"] == "failure")  # The end is what is kept.
    lines = (f"{note['path']}:{note['start_line']}: {note['message']}" for note in notes)
    return "\n".join([output["text"] or "", *lines])


def _suite(run: Data) -> int | None:
    return (run["check_suite"] or {}).get("id")


def _latest(workflows: list[Data]) -> list[Data]:
    """A workflow that runs again for the same event, as after an edit of the title, replaces its last run."""
    in_order = sorted(workflows, key=lambda workflow: workflow["id"])
    return list({(each["workflow_id"], each["event"]): each for each in in_order}.values())


def _current(runs: list[Data], workflows: list[Data]) -> list[Data]:
    replaced = {each.get("check_suite_id") for each in workflows}
    replaced -= {None, *(each.get("check_suite_id") for each in _latest(workflows))}
    runs = [run for run in runs if _suite(run) not in replaced]
    carried_out = {run["name"] for run in runs if run["conclusion"] != "cancelled"}
    return [run for run in runs if run["conclusion"] != "cancelled" or run["name"] not in carried_out]


def _unfinished(workflows: list[Data], runs: list[Data]) -> list[Check]:
    """A job that waits for another has no check run yet, and a workflow that cannot start never gets one."""
    checks = []
    for workflow in _latest(workflows):
        own = [_state(run) for run in runs if _suite(run) == workflow.get("check_suite_id")]
        state = _state(workflow)
        broken = state == "failed" and not own and workflow["conclusion"] != "cancelled"
        if broken or (state == "pending" and "pending" not in own):
            name, id = (
                workflow.get("name") or workflow["path"],
                f"{workflow['id']}.{workflow.get('run_attempt')}",
            )
            summary = f"The workflow {workflow['path']} ran no job." if broken else ""
            checks.append(
                Check(name=name, state=state, id=f"workflow:{id}", summary=summary, url=workflow["html_url"])
            )
    return checks


def _state(run: Data) -> Literal["pending", "passed", "failed"]:
    """One that needs a person's action waits, since no change to the code would help."""
    if run["status"] != "completed" or run["conclusion"] == "action_required":
        return "pending"
    return "passed" if run["conclusion"] in ("success", "neutral", "skipped") else "failed"


def _of_run(run: Data) -> Check:
    plain = run["conclusion"] in (None, "success", "failure")
    ending = None if plain else f"Its conclusion is: {run['conclusion'].replace('_', ' ')}."
    summary = "\n".join(filter(None, (ending, run["output"]["title"], run["output"]["summary"])))
    return Check(
        name=run["name"],
        state=_state(run),
        id=f"run:{run['id']}",
        summary=shorten(summary, 4000),
        url=run["html_url"],
        log=f"{'job' if (run['app'] or {}).get('slug') == ACTIONS else 'run'}:{run['id']}",
    )


def _of_status(status: Data) -> Check:
    return Check(
        name=status["context"],
        state="pending"
        if status["state"] == "pending"
        else "passed"
        if status["state"] == "success"
        else "failed",
        id=f"status:{status['id']}",
        summary=status["description"] or "",
        url=status["target_url"],
    )
