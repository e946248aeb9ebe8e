"""A private PostgreSQL server for tests."""

import asyncio
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from unittest import mock

import psycopg

from perdure.core import binaries


class Postgres:
    """Use as `async with Postgres() as server`. `stop` and `start` restart it on the same port."""

    def __init__(self):
        self._process = None
        self._names = itertools.count()
        # The server refuses to run as root.
        nobody = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []} if nobody else {}

    async def __aenter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="perdure-postgres-"))
        try:
            self._bin = await self._binaries()
            await asyncio.to_thread(self._initialise)
            await self.start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_):
        await self.stop(crash=True)
        shutil.rmtree(self._folder)

    def url(self, database="postgres"):
        return f"postgresql://perdure@127.0.0.1:{self.port}/{database}"

    def new_store(self, name=None):
        """The URL of an empty store. It is a schema, which is much quicker to make than a database."""
        name = name or f"store_{next(self._names)}"
        self.execute(f"CREATE SCHEMA {name}")
        return self.url_of(name)

    def url_of(self, schema):
        return f"{self.url()}?options=-csearch_path%3D{schema},public"

    def dump(self, schema):
        """As plain statements, without the settings and psql commands that only some versions know."""
        command = [self._bin / "pg_dump", "--inserts", "--no-owner", f"--schema={schema}", self.url()]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        return "\n".join(line for line in lines if not line.startswith(("SET ", "\\", "--")))

    def execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    async def start(self):
        settings = [
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            "fsync=off",
            "shared_buffers=32MB",
        ]
        command = [self._bin / "postgres", "-D", "data", "-p", str(self.port), *(f"-c{s}" for s in settings)]
        log = self._folder / "log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                command, cwd=self._folder, stdout=output, stderr=output, **self._user
            )
        deadline = time.monotonic() + 120
        while True:
            try:
                await asyncio.to_thread(self.execute, "CREATE EXTENSION IF NOT EXISTS pg_trgm")
                return
            except psycopg.OperationalError:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}") from None
                await asyncio.sleep(0.05)

    async def stop(self, *, crash=False):
        """With `crash` there is no shutdown checkpoint, so the next start has to recover."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            await asyncio.to_thread(self._process.wait)
            self._process = None

    async def _binaries(self):
        on_path = shutil.which("initdb")
        found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        if found:
            return found[-1].resolve().parent
        # The build holds its own path, so it is installed where `nobody` can read it: not in root's home.
        with mock.patch.dict(os.environ, {"XDG_CACHE_HOME": "/var/cache"} if self._user else {}):
            return await asyncio.to_thread(binaries.fetch, "postgresql>=16") / "bin"

    def _initialise(self):
        if self._user:
            os.chown(self._folder, self._user["user"], self._user["group"])
        command = [
            self._bin / "initdb",
            "-Ddata",
            "-Uperdure",
            "-Atrust",
            "-EUTF8",
            "--no-locale",
            "--no-sync",
        ]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, **self._user)
        if done.returncode:
            raise RuntimeError(f"initdb failed:\n{done.stderr}")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
