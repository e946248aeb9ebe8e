"""Works out a session's layout. It depends on what is on disk at the time."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ....plugin import SetupError, config_folder, paths
from ..records import WorkerConfig
from .caches import all_caches, share_caches
from .drafts import offer_drafts
from .folders import objection, repositories_in
from .git import Repository, is_never_genuine, repository_of
from .home import Home
from .layout import TMP, Layout
from .secrets import config_paths, revealed_paths, secret_places
from .settings import ToolSettings
from .spelling import lies_in
from .toolchains import absolute_paths

MAX_FOLDERS = 64
SOCKET_FOLDERS = ("/run", "/var/run", "/var/tmp", "/dev", "/proc")
"""Where services listen, and what a backend supplies by itself. File tools have no business there."""
PROGRAM_FOLDERS = ("/run/current-system", "/run/booted-system", "/run/opengl-driver", "/run/media")
_OUR_PROGRAMS = (*map(Path, (sys.prefix, sys.base_prefix, sys.executable)), Path(__file__).parent)
"""A terminal's first program is our Python, in the sandbox."""


@dataclass(frozen=True)
class Places:
    root: Path
    add_dirs: Sequence[str]
    scratch: Path
    allowed_roots: Sequence[Path]
    """The worker's `workspace_roots`."""
    skills: Sequence[str] = ()
    """More folders of skills, whose files are meant for the model."""
    approved: Sequence[Path] = ()
    """What a person lets this call read."""
    granted: Sequence[str] = ()
    """The real paths of more folders to write in. One that has since gone or become a link is left out."""


def layout_for(
    places: Places,
    config: WorkerConfig,
    environment: Mapping[str, str],
    *,
    writable: bool,
    mounts: bool,
    nests: bool,
) -> Layout:
    """`mounts` and `nests` say what the backend can do. Raises `SetupError`."""
    layout, folders, named = Layout(places.scratch), _folders(places), secret_places(config)
    secrets = [Path(os.path.realpath(path)) for path in named if os.access(path, os.F_OK)]
    layout.secrets = [*{*named, *secrets}]
    for folder in folders:
        if secret := next((secret for secret in secrets if lies_in(folder, secret)), None):
            raise SetupError(f"cannot work in {folder}: sandboxed sessions may not read {secret}")
    folders += _granted(places, layout.secrets)
    _hide_shared_folders(layout, folders, mounts=mounts)
    repositories = [found for folder in folders if (found := repository_of(folder))]
    project = [*folders, *(path for one in repositories for path in (one.top, one.common))]
    searched = os.pathsep.join(environment.get(name, "") for name in ("PATH", "PYTHONPATH", "VIRTUAL_ENV"))
    expose(layout, [*project, *_OUR_PROGRAMS, all_caches(), *absolute_paths(searched)])
    home = Home(layout, folders, secrets)
    home.hide()
    _show_what_work_needs(home, places, config, environment)
    home.show(project)
    # A worktree runs the hooks of the main tree that git does not track.
    home.show(path for one in repositories if _is_real_folder(path := one.project / ".claude"))
    layout.rules |= dict.fromkeys(folders, "write" if writable else "read")
    for repository in repositories if writable else ():
        if _may_write(places, repository, secrets):
            _allow_commits(layout, repository, nests=nests)
            offer_drafts(layout, repository.configs() if mounts else ())
    for repository in (found for folder in folders[1:] if writable for found in repositories_in(folder)):
        if repository not in repositories:
            _guard(layout, repository.guarded())
    for secret in sorted(secrets):
        if layout.mode(secret) != "hide" and not layout.is_private(secret):
            layout.rules[secret] = "hide"
    _protect_perdure(layout, folders)
    share_caches(layout, places.root, writable=writable)
    layout.rules |= {places.scratch.parent: "hide", places.scratch: "read"}
    layout.rules |= {layout.tmp: "write", layout.cache: "write"}
    return layout


def expose(layout: Layout, wanted: Iterable[Path]) -> None:
    """Let the folders of `/tmp` that hold these paths be read, such as one with a virtualenv."""
    for path in wanted:
        if TMP in path.parents and (layout.private_tmp or layout.rules.get(TMP) == "hide"):
            top = TMP / path.parts[len(TMP.parts)]
            if top.name != ".." and top.is_dir() and not top.is_symlink():
                layout.rules.setdefault(top, "read")


def _show_what_work_needs(
    home: Home, places: Places, config: WorkerConfig, environment: Mapping[str, str]
) -> None:
    layout, settings = home.layout, ToolSettings(places.scratch / "settings", environment)
    home.show(revealed_paths(config), whole=True)
    home.show([*_OUR_PROGRAMS, paths.cache(), *places.approved])
    home.show_toolchains(environment)
    for_claude = (paths.claude_folder() / name for name in ("skills", "commands", "hooks", "scripts"))
    for folder in (*places.skills, "~/.agents/skills", *for_claude):
        home.show_with_links(Path(os.path.expanduser(folder)))  # noqa: PTH111 - never raises
    settings.collect()
    home.show(settings.shown)
    layout.personal, layout.variables, layout.cargo_config = home.hidden, settings.variables, settings.cargo


def _folders(places: Places) -> list[Path]:
    if len(places.add_dirs) > MAX_FOLDERS:
        raise SetupError(f"add_dirs may name at most {MAX_FOLDERS} folders")
    plain, roots = Layout(places.scratch), places.allowed_roots
    given = [places.root, *(places.root / os.path.expanduser(name) for name in places.add_dirs)]  # noqa: PTH111
    try:
        walks = [plain.walk(folder) for folder in given]
    except (OSError, ValueError) as error:
        raise SetupError(f"add_dirs: {error}") from None
    folders = [walk[-1] for walk in walks]
    if folders[0] != places.root:
        raise SetupError(f"cannot work in {places.root}: it has become a link to {folders[0]}")
    for name, (*links, folder) in zip(given[1:], walks[1:], strict=True):
        if not folder.is_dir():
            raise SetupError(f"add_dirs: {name} is not a folder")
        if roots and not any(map(folder.is_relative_to, roots)):
            raise SetupError(f"add_dirs: the worker's workspace_roots do not include {folder}")
        if any(link.is_relative_to(other) for link in links for other in folders):
            raise SetupError(
                f"add_dirs: {name} goes through a link that the agent can change. Name {folder}."
            )
    return folders


def _granted(places: Places, secrets: Sequence[Path]) -> list[Path]:
    real = (Path(name) for name in places.granted[:MAX_FOLDERS] if os.path.realpath(name) == name)
    return [folder for folder in real if not objection(folder, secrets, places.allowed_roots)]


def _hide_shared_folders(layout: Layout, folders: Sequence[Path], *, mounts: bool) -> None:
    if sys.platform == "linux":
        layout.rules |= {path: "hide" for path in map(Path, SOCKET_FOLDERS) if _is_real_folder(path)}
        layout.rules |= {path: "read" for path in map(Path, PROGRAM_FOLDERS) if path.exists()}
    if TMP not in folders:
        layout.rules[TMP], layout.private_tmp = "write" if mounts else "hide", mounts


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _may_write(places: Places, repository: Repository, secrets: Sequence[Path]) -> bool:
    inside, roots = repository.common.is_relative_to, places.allowed_roots
    return not any(map(inside, secrets)) and (not roots or any(map(inside, roots)))


def _allow_commits(layout: Layout, repository: Repository, *, nests: bool) -> None:
    if nests or repository.own == repository.common:
        with suppress(OSError):
            (repository.common / "hooks").mkdir(exist_ok=True)
        layout.rules[repository.common] = "write"
        if nests:
            ours = repository.worktrees_in(layout.is_own)
            _keep_read_only(layout, others := repository.of_others(ours))
            layout.rules |= dict.fromkeys(ours if others else (), "write")
        layout.rules[repository.own] = "write"
    else:
        layout.rules |= {folder: "write" for folder in repository.commit_folders if _is_real_folder(folder)}
    _guard(layout, repository.guarded())


def _protect_perdure(layout: Layout, folders: Sequence[Path]) -> None:
    """The worker runs the programs in its cache, and the servers that its config names."""
    config = config_folder().resolve()
    if config in folders:
        _guard(layout, (config / path.name for path in config_paths()))
    elif config not in layout.rules:
        _keep_read_only(layout, [config])
    _keep_read_only(layout, [paths.cache()])
    # A skill's files are meant for the model.
    if _is_real_folder(skills := config / "skills") and layout.mode(skills) == "hide":
        layout.rules[skills] = "read"


def _guard(layout: Layout, wanted: Iterable[Path]) -> None:
    guarded = [path for path in wanted if layout.mode(path) == "write"]
    layout.guarded += guarded
    _keep_read_only(layout, (path for path in guarded if not is_never_genuine(path)))


def _keep_read_only(layout: Layout, wanted: Iterable[Path]) -> None:
    for real in [Path(os.path.realpath(path)) for path in wanted if os.access(path, os.F_OK)]:
        if layout.mode(real) == "write" and not layout.is_private(real):
            layout.rules.setdefault(real, "read")
