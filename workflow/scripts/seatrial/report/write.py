"""Write `report.html` and `measurements.csv`."""

import shlex
from pathlib import Path

import jinja2

from seatrial import __version__
from seatrial.analysis.campaign import CampaignResults, load_results
from seatrial.core.files import write_whole
from seatrial.core.hosts import fold
from seatrial.core.plan import MEASUREMENTS, REPORT
from seatrial.core.result import now
from seatrial.core.units import format_bytes, format_number, format_quantity
from seatrial.report import figures, storage_figures
from seatrial.report.table import measurements_csv


def write_report(folder: Path) -> Path:
    results = load_results(folder)
    write_whole(folder / MEASUREMENTS, measurements_csv(results))
    write_whole(folder / REPORT, _page(results))
    return folder / REPORT


def _page(results: CampaignResults) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("seatrial.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "quantity": lambda measurement: format_quantity(measurement.value, measurement.unit),
        "bytes": format_bytes,
        "fold": fold,
        "number": format_number,
        "time": lambda moment: f"{moment:%Y-%m-%d %H:%M} UTC",
        "quoted": lambda path: shlex.quote(str(path)),
    }
    environment.globals |= {"figures": figures, "storage_figures": storage_figures}
    environment.globals |= {"results": results, "plan": results.plan}
    return environment.get_template("report.html").render(version=__version__, now=now())
