import pytest

from support.shell import Shell


@pytest.fixture
def shell(tmp_path):
    with Shell(tmp_path) as shell:
        yield shell
