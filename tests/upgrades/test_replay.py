"""Runs that earlier code began must go on under this code. If one fails here, use `workflow.patched`."""

from perdure.core.events import StepEnd
from perdure.workflows.log import Log
from support.histories import FOLDER, SUFFIX, load, replayer

RECORDED = sorted(FOLDER.glob(f"*/*{SUFFIX}"))


async def failures(paths):
    async def histories():
        for path in paths:
            yield load(path)

    async with replayer().workflow_replay_iterator(histories()) as results:
        outcomes = [result.replay_failure async for result in results]
    return {path.name: failure for path, failure in zip(paths, outcomes, strict=True) if failure}


async def test_every_recorded_history_replays():
    assert RECORDED
    assert await failures(RECORDED) == {}


async def test_a_replay_fails_if_the_code_logs_other_events_though_it_runs_the_same_activities(monkeypatch):
    emit = Log.emit

    def twice(log, body, **options):
        if isinstance(body, StepEnd):
            emit(log, body)
        return emit(log, body, **options)

    monkeypatch.setattr(Log, "emit", twice)
    found = (await failures(RECORDED[:5])).values()
    assert any("perdure recover" in str(failure) for failure in found)
