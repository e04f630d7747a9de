"""A real Chromium."""

import os
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.servers.programs import program

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 360, "height": 740}


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium", "google-chrome"),
            args=["--no-proxy-server"],
            chromium_sandbox=os.geteuid() != 0,
        )
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def open_page(browser, viewport=DESKTOP, **options):
    """A script's error, a dialog, a refusal by the page's policy or a request to another host fails the test."""
    faults = []
    with browser.new_context(viewport=viewport, **options) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: "127.0.0.1:" in request.url or faults.append(request.url))
        yield page
    assert not faults
