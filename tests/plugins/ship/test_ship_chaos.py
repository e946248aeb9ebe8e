import os

import pytest

from support.ship_chaos import soak

SEED, RUNS, LANES = (
    int(os.environ.get(name, usual)) for name, usual in (("SEED", 1), ("RUNS", 20), ("LANES", 4))
)


@pytest.mark.soak
@pytest.mark.timeout(0)
async def test_each_outward_act_happens_once_whatever_is_killed(tmp_path):
    await soak(tmp_path, range(SEED, SEED + RUNS), LANES)
