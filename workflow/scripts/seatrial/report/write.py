"""Write `report.html`, `measurements.csv` and the `table.csv` of each MPI case."""

import shlex
from pathlib import Path

import jinja2

from seatrial import __version__
from seatrial.analysis import links, parts, sweeps
from seatrial.analysis.campaign import CampaignResults, load_results
from seatrial.core.files import write_whole
from seatrial.core.hosts import fold
from seatrial.core.plan import MEASUREMENTS, REPORT
from seatrial.core.result import now
from seatrial.core.units import format_bytes, format_number, format_quantity
from seatrial.report import mpi_figures, node_figures, storage_figures
from seatrial.report.table import measurements_csv, pairs_csv


def write_report(folder: Path) -> Path:
    results = load_results(folder)
    write_whole(folder / MEASUREMENTS, measurements_csv(results))
    for case in (case for case in results.cases if case.spec.suite == "mpi"):
        path = folder / case.spec.folder / "table.csv"
        if case.status == "measured" and case.result:
            write_whole(path, case.result.details.get("csv") or pairs_csv(case), durable=False)
        else:
            path.unlink(missing_ok=True)  # It would be that of a result which no longer counts.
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
        "quantity_of": lambda figures, key: format_quantity(figures[key], figures["unit"]),
        "in_unit": format_quantity,
        "bytes": format_bytes,
        "fold": fold,
        "number": format_number,
        "time": lambda moment: f"{moment:%Y-%m-%d %H:%M} UTC",
        "quoted": lambda path: shlex.quote(str(path)),
    }
    environment.globals |= {
        "node_figures": node_figures,
        "parts": parts,
        "storage_figures": storage_figures,
    }
    environment.globals |= {"mpi_figures": mpi_figures, "curves": sweeps, "rails": links.rails}
    environment.globals |= {"results": results, "plan": results.plan}
    return environment.get_template("report.html").render(version=__version__, now=now())
