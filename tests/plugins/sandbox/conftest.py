import subprocess

import platformdirs
import pytest

from perdure.activities.workspace.cleanup import discard_all
from perdure.core.options import Options
from perdure.core.registry import PluginDefinition
from perdure.plugins.sandbox import activities as sandbox
from perdure.plugins.sandbox import records as shared
from support.toolbox import Toolbox, services_with

PLUGINS = ("local", "sandbox", "spill", "files", "search", "shell")


class Box(Toolbox):
    """Confined tools with no workflow around them."""

    async def under(self, plugins=PLUGINS, **options):
        return await self.open(*plugins, options=Options(**options))

    @property
    def ceiling(self):
        return self.services.settings.worker["sandbox"]

    async def sh(self, command, grant=None, **arguments):
        request = self.request(command=command, **arguments)
        return await self.attempt("bash", request.replace(grants=grant and {"sandbox": grant}))

    async def succeeds(self, command, grant=None):
        output = await self.sh(command, grant)
        assert (output.meta or {}).get("exit_code") == 0, output.text
        return output.text

    async def fails(self, command, grant=None):
        output = await self.sh(command, grant)
        assert output.meta["exit_code"] not in (0, 127), f"{command}: {output.text}"
        return output.text

    def git(self, *arguments, cwd=None):
        done = subprocess.run(
            ["git", *map(str, arguments)], cwd=cwd or self.cwd, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request):
    return request.param


@pytest.fixture
async def box(backend, services, tmp_path, monkeypatch):
    """Its user's home, Perdure's home and the working folder lie side by side."""
    for name in ("user", "home", "work"):
        (tmp_path / name).mkdir()
    (tmp_path / "user/.gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n")
    monkeypatch.setenv("XDG_CACHE_HOME", str(platformdirs.user_cache_path()))
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("PERDURE_HOME", str(tmp_path / "home"))
    own = services_with(services.store)
    own.registry.add(PluginDefinition.of("sandbox", sandbox, shared))
    own.settings.worker["sandbox"] = {"backend": backend}
    yield await Box(own, (tmp_path / "work").resolve()).under()
    await discard_all(tmp_path / "home")
