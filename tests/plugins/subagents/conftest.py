import pytest

from support.team import Cast


@pytest.fixture
def cast(model):
    cast = model.otherwise = Cast()
    return cast
