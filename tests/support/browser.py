"""`perdure web` as a real process, and Chromium to look at it."""

import re
import shutil
from contextlib import asynccontextmanager
from urllib.parse import quote

from playwright.async_api import async_playwright

from support import forking
from support.processes import Process
from support.waiting import eventually


def find_chromium():
    """The machine's own. None means Playwright's, which `make browser` downloads."""
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@asynccontextmanager
async def chromium():
    """A browser that can reach nothing but loopback."""
    async with async_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *.localhost"
        browser = await playwright.chromium.launch(
            executable_path=find_chromium(), args=[offline, "--disable-gpu"]
        )
        yield browser
        await browser.close()


class WebProcess(Process):
    popen = staticmethod(forking.popen)

    def __init__(self, env, log, *arguments):
        super().__init__([*forking.PERDURE, "web", "--port", "0", *arguments], log, env)

    async def __aenter__(self):
        def printed():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"(http://\S+)/#/\?token=(\S+)\n", self.log.read_text())

        self.spawn()
        self.origin, self.token = (await eventually(printed, "perdure web to print its address")).groups()
        return self

    async def __aexit__(self, *_):
        self.kill()

    def url(self, id=None, view=""):
        page = f"/s/{quote(id, safe='')}/{view}" if id else "/"
        return f"{self.origin}/#{page}?token={self.token}"
