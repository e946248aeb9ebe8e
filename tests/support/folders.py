"""Looking at folders and repositories in tests."""

import os
import stat
import subprocess
from pathlib import Path

GIT_ENV = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}


def sh(folder, script):
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=GIT_ENV, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def picture(root, *, skip=".git"):
    """The mode and bytes of each file, and the target of each link."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != skip]
        for path in (Path(folder, name) for name in folders + files if name != skip):
            mode = path.lstat().st_mode
            if stat.S_ISLNK(mode):
                found[str(path.relative_to(root))] = str(path.readlink())
            elif stat.S_ISREG(mode):
                found[str(path.relative_to(root))] = (oct(mode), path.read_bytes())
    return found
