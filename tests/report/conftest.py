import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.rigs import needs


@pytest.fixture(scope="module")
def browser():
    path = needs.program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def page(campaign, browser, tmp_path):
    """The report, away from its folder. It may load nothing else, and run nothing."""
    address = shutil.copy(campaign.results / "report.html", tmp_path / "alone.html").as_uri()
    page, events = browser.new_page(offline=True), []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.goto(address)
    yield page
    assert events == [address]
    page.close()
