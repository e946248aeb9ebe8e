import os

import httpx
import pytest
from playwright.async_api import expect

from perdure.client import drafts
from support.browser import WebProcess, chromium

PATIENCE_MS = 90_000


@pytest.fixture(scope="session")
async def web(server, shared_queue, tmp_path_factory):
    env = os.environ | {
        "TEMPORAL_ADDRESS": server.address,
        "PERDURE_TASK_QUEUE": shared_queue,
        "PERDURE_UI_URL": "http://127.0.0.1/temporal",
    }
    async with WebProcess(env, tmp_path_factory.mktemp("web") / "web.log") as web:
        yield web
    assert "Traceback" not in web.log.read_text()
    assert web.log.read_text().count(web.token) == 1


@pytest.fixture(autouse=True)
def blank_form():
    """The server would hand a test the new-session form as the last one left it."""
    drafts.forget("")


@pytest.fixture
async def api(web):
    headers = {"Authorization": f"Bearer {web.token}"}
    async with httpx.AsyncClient(
        base_url=f"{web.origin}/api", headers=headers, timeout=90, trust_env=False
    ) as api:
        yield api


@pytest.fixture(scope="package")
async def browser():
    expect.set_options(timeout=PATIENCE_MS)
    async with chromium() as browser:
        yield browser


@pytest.fixture
async def tab(browser, web):
    """Opens tabs of one browser profile. An uncaught error in any of them fails the test."""
    context, errors = await browser.new_context(reduced_motion="reduce"), []
    context.set_default_timeout(PATIENCE_MS)
    context.on("weberror", lambda error: errors.append(error.error))

    async def tab(id=None, view=""):
        page = await context.new_page()
        await page.goto(web.url(id, view))
        return page

    yield tab
    await context.close()
    assert errors == []
