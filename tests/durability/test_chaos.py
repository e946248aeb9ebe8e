import os

import pytest

from support.chaos import soak

SEED = int(os.environ.get("SEED", 1))
KILLS = int(os.environ.get("KILLS", 500))
LANES = int(os.environ.get("LANES", 4))


async def test_nothing_is_lost_or_done_twice_over_a_few_kills(tmp_path):
    await soak(tmp_path, 4, seed=SEED)


@pytest.mark.soak
@pytest.mark.timeout(0)
@pytest.mark.parametrize("layout", ["laptop", "fleet"])
async def test_nothing_is_lost_or_done_twice_over_many_kills(tmp_path, layout):
    await soak(tmp_path, KILLS, seed=SEED, lanes=LANES, fleet=layout == "fleet")
