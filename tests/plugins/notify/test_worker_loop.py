"""A worker process has another event loop than the tests' own, whose child processes differ."""

import os
from concurrent.futures import ThreadPoolExecutor

from perdure.plugins.notify.activities import _run
from perdure.worker import run_process


def test_a_notifying_script_can_open_its_standard_input_by_name(tmp_path):
    async def notify():
        command = ["cp", "/dev/stdin", str(tmp_path / "got")]
        assert await _run(command, b"{}", dict(os.environ), 60) is None

    with ThreadPoolExecutor(1) as thread:
        thread.submit(run_process, notify()).result()
    assert (tmp_path / "got").read_text() == "{}\n"
