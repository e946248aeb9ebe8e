"""A git repository of Perdure's own, whose work tree is the user's folder.

Git sees no config but this repository's, so no hook, filter or monitor of the user's can run.
"""

import hashlib
import json
import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from ....plugin import GitFailed, git_binary, one_line

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
LINK = 0o120000
PACK_FROM_BYTES, PACK_FROM_OBJECTS = 4 * 2**20, 500

Stored = tuple[int, str]
"""A file as git has it: one of its three modes, and a blob."""

_LAYOUT = {
    "config": "[core]\nrepositoryFormatVersion = 0\ncompression = 1\nfsync = objects\n"
    "protectNTFS = false\nquotePath = false\n",
    # These outrank every .gitattributes in the folder.
    "info/attributes": "* -text -crlf -filter -ident -working-tree-encoding !eol !diff\n",
    "refs/.keep": "",
    "objects/.keep": "",
    "HEAD": "ref: refs/heads/none\n",
}


def names(output: bytes) -> list[bytes]:
    return output.split(b"\0")[:-1]


def joined(paths: Iterable[bytes]) -> bytes:
    return b"".join(path + b"\0" for path in paths)


def blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data), usedforsecurity=False).hexdigest()


def _quoted(path: bytes) -> bytes:
    return b'"%s"' % b"".join(b"\\%03o" % byte for byte in path)


def run_git(
    root: Path,
    arguments: Iterable[str | bytes],
    environment: Mapping[str, str],
    input: bytes = b"",
    timeout: float | None = None,
    worst: int = 0,
) -> bytes:
    """Exit codes up to `worst` are answers and not failures."""
    bare = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(
        [git_binary(root), *arguments],
        input=input,
        cwd=root,
        env={**bare, **environment},
        capture_output=True,
        timeout=timeout,
    )
    if not 0 <= done.returncode <= worst:
        raise GitFailed(f"git failed: {one_line(done.stderr.decode(errors='replace'), 300)}")
    return done.stdout


@dataclass(frozen=True)
class Git:
    folder: Path
    root: Path
    index: str = "none"

    def create(self) -> None:
        if (self.folder / "HEAD").exists():
            return
        for name, text in _LAYOUT.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def with_new_index(self) -> Self:
        return replace(self, index=f"index-{os.urandom(6).hex()}")

    @property
    def borrowed(self) -> list[Path]:
        """The objects of the user's repositories, as `mirror` keeps them."""
        return sorted(self.folder.glob("repositories/sha1-*/objects"))

    def run(
        self,
        *arguments: str,
        input: bytes = b"",
        timeout: float | None = None,
        worst: int = 0,
        alone: bool = False,
    ) -> bytes:
        """`alone` leaves out the borrowed objects."""
        borrowed = (json.dumps(str(path), ensure_ascii=False) for path in self.borrowed if not alone)
        environment = {
            "GIT_DIR": str(self.folder),
            "GIT_WORK_TREE": str(self.root),
            "GIT_INDEX_FILE": str(self.folder / self.index),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": os.pathsep.join(borrowed),
        }
        return run_git(self.root, arguments, environment, input, timeout, worst)

    def stage(self, files: Mapping[bytes, Stored | None]) -> None:
        rows = ((path, stored or (0, "0" * 40)) for path, stored in files.items())
        lines = (b"%o %s\t%s" % (mode, blob.encode(), path) for path, (mode, blob) in rows)
        self.run("update-index", "-z", "--index-info", input=joined(lines))

    def write_tree(self) -> str:
        return self.run("write-tree", "--missing-ok").decode().strip()

    def tree_of(self, files: Mapping[bytes, Stored]) -> str:
        git = self.with_new_index()
        git.stage(files)
        return git.write_tree()

    def changed_tree(
        self, tree: str, written: Mapping[bytes, tuple[int, bytes]], gone: Iterable[bytes]
    ) -> str:
        """`written` has modes and contents. This reads and writes only the folders on the way to them."""
        script = [b'commit refs/none\ncommitter <> 0 +0000\ndata 0\nM 040000 %s ""\n' % tree.encode()]
        script += [b"D %s\n" % _quoted(path) for path in gone]
        for path, (mode, data) in written.items():
            script.append(b"M %o inline %s\ndata %d\n%s\n" % (mode, _quoted(path), len(data), data))
        script.append(b'ls ""\n\nreset refs/none\ndone\n')
        answer = self.run("fast-import", "--quiet", "--done", input=b"".join(script)).split()
        return EMPTY_TREE if answer[0] == b"missing" else answer[2].decode()

    def files(self, tree: str, only: Iterable[bytes] = ()) -> dict[bytes, Stored]:
        listed = self.run("--literal-pathspecs", "ls-tree", "-r", "-z", tree, "--", *map(os.fsdecode, only))
        rows = (row.split(b"\t", 1) for row in names(listed))
        return {path: (int(info[:6], 8), info[-40:].decode()) for info, path in rows}

    def differences(self, old: str, new: str) -> Iterator[tuple[bytes, Stored | None, Stored | None]]:
        fields = names(self.run("diff-tree", "-r", "-z", old, new))
        for info, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, status = info[1:].decode().split()
            yield (
                path,
                None if status == "A" else (int(old_mode, 8), old_blob),
                None if status == "D" else (int(new_mode, 8), new_blob),
            )

    def contents(self, blobs: list[str]) -> Iterator[bytes]:
        """In order, a few at a time."""
        for start in range(0, len(blobs), 32):
            batch = blobs[start : start + 32]
            output, at = self.run("cat-file", "--batch", input="\n".join([*batch, ""]).encode()), 0
            for blob in batch:
                end = output.index(b"\n", at)
                size = output[at:end].split()[-1]
                at = end + 1 + int(size) + 1 if size.isdigit() else 0
                # A borrowed object can be overwritten through the user's repository.
                if not at or blob_id(content := output[end + 1 : at - 1]) != blob:
                    raise GitFailed(f"the checkpoints in {self.folder} have lost a file's content")
                yield content

    def missing(self, blobs: Iterable[str]) -> set[str]:
        asked = "".join(f"{blob}\n" for blob in blobs).encode()
        answers = self.run("cat-file", "--buffer", "--batch-check=%(objectname)", input=asked).decode()
        return {line[:40] for line in answers.splitlines() if line.endswith(" missing")}

    def keep(self, data: bytes) -> str:
        return self.run("hash-object", "-w", "--stdin", input=data).decode().strip()

    def pack_if_due(self) -> None:
        """In a pack, the versions of a file are kept as differences."""
        folders = [each for each in os.scandir(self.folder / "objects") if len(each.name) == 2]
        loose = [file.stat().st_size for folder in folders for file in os.scandir(folder)]
        if sum(loose) > PACK_FROM_BYTES or len(loose) > PACK_FROM_OBJECTS:
            self.run("repack", "-d", "-n", "-q", "--geometric=2", "--window-memory=256m", alone=True)
