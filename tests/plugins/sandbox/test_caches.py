"""A project keeps its package caches, and no other project can reach them."""

import io
import os
import shutil
import sys
import time
import zipfile

import pytest

from perdure.plugins.sandbox.activities import caches

FILL = "mkdir -p $GOMODCACHE/cache && echo mine >$GOMODCACHE/cache/module && echo $GOMODCACHE/cache/module"
SHOW = "cat $GOMODCACHE/cache/module"


async def session_in(box, folder, **options):
    box.cwd = folder.resolve()
    await box.under(**options)


async def test_caches_follow_the_project(box, tmp_path):
    first = box.cwd
    module = (await box.succeeds(f"git init -q && git commit -qm A --allow-empty && {FILL}")).strip()
    box.git("worktree", "add", "-q", tmp_path / "tree")
    await session_in(box, tmp_path / "tree")
    assert await box.succeeds(SHOW) == "mine\n"

    await session_in(box, first.rename(tmp_path / "moved"), permission="read-only")
    assert await box.succeeds(f"mkdir -p $PIP_CACHE_DIR && {SHOW}") == "mine\n"
    await box.fails(f"echo poison >{module}")

    first.mkdir()
    await session_in(box, first)
    await box.fails(f"{SHOW} || cat {module} || echo poison >{module}")
    assert (await box("read", file_path=module)).error.code == "SANDBOX_DENIED"

    await box.succeeds(FILL)
    first.rmdir()
    first.mkdir()
    await box.under()
    await box.fails(SHOW)


@pytest.mark.parametrize("backend", ["bubblewrap"])
async def test_cargo_gets_the_users_config_of_today_whatever_was_left_in_its_cache(
    box, tmp_path, monkeypatch
):
    monkeypatch.delenv("CARGO_HOME", raising=False)
    other = box.put("../user/other/config.toml", "untouched")
    await box.succeeds(f"ln -s {other} $CARGO_HOME/config.toml")
    box.put("../user/.cargo/config.toml", '[registry]\ntoken = "s3cret"\ndefault = "ours"\n')
    assert await box.succeeds("cat $CARGO_HOME/config.toml") == '[registry]\ndefault = "ours"\n'
    shutil.move(tmp_path / "user/.cargo", tmp_path / "user/away")
    await box.succeeds(
        f"test ! -e $CARGO_HOME/config.toml && rm -r $CARGO_HOME && ln -s {other.parent} $CARGO_HOME"
    )
    shutil.move(tmp_path / "user/away", tmp_path / "user/.cargo")
    await box.succeeds("true")
    assert other.read_text() == "untouched"


@pytest.mark.parametrize("backend", ["bubblewrap"])
async def test_pip_downloads_nothing_again_from_a_mirror_that_lets_it_cache(box, sites):
    site = sites("127.0.0.2")

    class Cacheable(site.RequestHandlerClass):
        def end_headers(self):
            self.send_header("Cache-Control", "max-age=86400")
            super().end_headers()

    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr("x-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: x\nVersion: 1\n")
        archive.writestr("x-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    site.RequestHandlerClass, site.body = Cacheable, wheel.getvalue()
    pip = f"PIP_CONFIG_FILE=/dev/null {sys.executable} -m pip --disable-pip-version-check download -d $TMPDIR"
    for _ in range(2):
        await box.under(allow_hosts=(site.host,))
        await box.succeeds(f"{pip} --trusted-host {site.host} {site.url}/x-1-py3-none-any.whl")
    assert len(site.requests) == 1


def test_a_cache_goes_after_a_month_without_use(tmp_path):
    for name, days in ("idle", 31), ("recent", 29):
        (module := tmp_path / name / "go-mod/module").mkdir(parents=True)
        (module / "link").symlink_to(tmp_path / "recent")
        module.chmod(0o555)
        (used := tmp_path / f"{name}.used").touch()
        os.utime(used, (0, time.time() - days * 86400))
    caches.sweep(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["recent", "recent.used"]
    assert (tmp_path / "recent/go-mod/module").stat().st_mode & 0o777 == 0o555
