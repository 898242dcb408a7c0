"""The page of `seatrial trend`, in a browser."""

import base64

import pytest

from seatrial.cli.main import main
from tests.rigs.weeks import write_week


@pytest.mark.full
def test_the_page_names_and_draws_a_drift_and_fits_a_phone(tmp_path, open_report):
    for week in range(8):
        write_week(
            *(tmp_path / f"<img src=x>{'long' * 12}{week}", week, ["n1", "n2", "n3", "n4"]),
            speed=lambda *where, week=week: 0.8 if where == ("n2", "gpu1") and week > 3 else 1,
        )
    assert main(["trend", str(tmp_path), "--output", str(tmp_path / "trend.html")]) == 1
    page = open_report(tmp_path / "trend.html", width=390)
    assert page.inner_text("#outcome").startswith("1 node drifts in 8 campaigns")
    assert page.locator("tbody tr").first.inner_text().split()[:2] == ["n2", "gpu1"]
    assert page.locator("#campaigns .tag").all_inner_texts() == ["incomplete"] * 8
    assert page.locator("#campaigns td").first.inner_text().startswith("<img src=x>")
    plots = [x.get_attribute("src").partition(",")[2] for x in page.locator("img").all()]
    assert [b"n2 gpu1" in base64.b64decode(x) for x in plots] == [
        True,
        False,
        True,
    ]  # storage is second
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate("[...document.images].every(x => x.width > 0.95 * x.naturalWidth)")
