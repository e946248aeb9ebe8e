"""For a test that joins several plugins, so that it needs no change when one of them is removed."""

import pytest

from perdure.host.discovery import BUILT_IN


def installed(*names):
    return [name for name in names if any((BUILT_IN / name).rglob("*.py"))]


def needs(*names):
    missing = sorted(set(names) - set(installed(*names)))
    return pytest.mark.skipif(bool(missing), reason=f"there is no plugin {' or '.join(missing)}")
