"""Headless Chromium for the pages' tests. A folder's conftest.py imports `chromium` and `visit` from here."""

import shutil
from urllib.parse import urlsplit

import pytest

DESKTOP, PHONE = 1280, 375


@pytest.fixture(scope="module")
def chromium():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("no chromium on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium):
    """`visit(path, width)` opens a file offline and returns its Playwright page.

    The test fails if the page logs an error, opens a dialog, asks for anything but a local file, or is wider
    than the screen.
    """
    context = chromium.new_context(offline=True)
    faults = []

    def on_request(request):
        if urlsplit(request.url).scheme not in ("file", "data"):
            faults.append(f"network request: {request.url}")

    def on_dialog(dialog):
        faults.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    context.on("request", on_request)
    context.on("dialog", on_dialog)
    context.on("console", lambda message: message.type == "error" and faults.append(message.text))
    context.on("weberror", lambda error: faults.append(str(error.error)))

    def open_page(path, width=DESKTOP):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.resolve().as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width, "the page scrolls sideways"
        return page

    yield open_page
    context.close()
    assert not faults
