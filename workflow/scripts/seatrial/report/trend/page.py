"""A trend as one HTML page that needs no network."""

from pathlib import Path

import jinja2

from seatrial import __version__
from seatrial.analysis.trend.drift import Trend
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted
from seatrial.core.errors import SeatrialError
from seatrial.core.files import write_whole
from seatrial.report.page import prose
from seatrial.report.trend import plots, wording

_START = b"<!doctype html>\n<!-- Written by seatrial trend, which may replace it. -->\n"


def require_writable(path: Path) -> None:
    """Raise unless the path is free, or holds an earlier trend's page."""
    if not path.parent.is_dir():
        raise SeatrialError(f"There is no folder {path.parent}. Name another file with --output.")
    if path.is_file() and not path.is_symlink():
        with path.open("rb") as file:
            if file.read(len(_START)) == _START:
                return
    if path.exists() or path.is_symlink():
        raise SeatrialError(
            f"{path} was not written by seatrial trend, so it is not replaced. Name another file "
            "with --output."
        )


def write_page(trend: Trend, path: Path) -> None:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(name) for name in ("seatrial.report.trend", "seatrial.report")]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"prose": prose, "fold": fold, "counted": counted}
    template = environment.get_template("trend.html")
    html = template.render(trend=trend, wording=wording, plots=plots, version=__version__)
    require_writable(path)
    # A folder's name need not be valid UTF-8.
    write_whole(path, (_START + html.encode(errors="replace")).decode(), durable=False)
