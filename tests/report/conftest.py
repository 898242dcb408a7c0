import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from seatrial.cli.main import main
from tests.rigs import needs
from tests.rigs.showcase import write_showcase

PATIENCE_MS = 120_000  # for a machine under load; only a failing test waits so long
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    """It ends with its module: while Playwright runs, other tests cannot start an event loop."""
    path = needs.program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture(scope="session")
def showcase(tmp_path_factory):
    """A results folder with every section, and its report. Tests must leave it as it is."""
    folder = tmp_path_factory.mktemp("showcase") / "showcase"
    write_showcase(folder)
    assert main(["report", str(folder)]) == 0
    return folder


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a report away from its folder. It may load nothing else, and no script may fail."""
    opened = []

    def open_it(path, width=1280, height=720, **options):
        address = shutil.copy(path, tmp_path / f"alone{len(opened)}.html").as_uri()
        size = {"width": width, "height": height}
        page = browser.new_page(offline=True, viewport=size, **options)
        page.set_default_timeout(PATIENCE_MS)
        opened.append((page, address, events := []))
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(error.stack))
        page.goto(address)
        # Heat maps are drawn after the page has loaded, and move all that is below them.
        page.wait_for_function("!document.querySelector('[aria-busy], .lookup form[hidden]')")
        return page

    yield open_it
    for page, *_ in opened:
        page.close()
    for _, address, events in opened:
        assert {event.partition("#")[0] for event in events} == {address}


@pytest.fixture
def page(campaign, open_report):
    return open_report(campaign.results / "report.html")


@pytest.fixture
def showcase_page(showcase, open_report):
    return open_report(showcase / "report.html")
