import shutil

import pytest

_OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--no-first-run", *_OFFLINE])


@pytest.fixture
def page(browser):
    """In a fresh profile."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        yield context.new_page()
