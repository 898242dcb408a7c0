"""Write a campaign's report in all its forms."""

import shlex
from importlib import import_module
from pathlib import Path
from types import ModuleType

import jinja2
from markupsafe import Markup

from seatrial import __version__
from seatrial.analysis import findings, links, parts
from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.confirmation import repeats
from seatrial.analysis.history import history
from seatrial.analysis.series import Series
from seatrial.analysis.verdict import Verdict
from seatrial.campaign.suites import suite_named, suite_names
from seatrial.core import plan as layout
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import format_bytes, format_number, format_quantity
from seatrial.core.files import write_whole
from seatrial.core.result import now, shared_conditions
from seatrial.report import grouping, plain
from seatrial.report.commands import commands
from seatrial.report.heat_map import beside_each_other
from seatrial.report.junit import junit
from seatrial.report.table import write_measurements

Sections = dict[str, ModuleType | None]  # each planned suite's report module, if it has one


def _sections(results: CampaignResults) -> Sections:
    """A folder may be read where the package that added one of its suites is not installed."""
    sections: Sections = dict.fromkeys(case.spec.suite for case in results.cases)
    for name in sections.keys() & suite_names():
        if module := suite_named(name).report:
            sections[name] = import_module(module)
    return sections


def write_report(verdict: Verdict) -> None:
    results, folder = verdict.results, verdict.results.folder
    sections, headlines = _sections(results), list[Series]()
    write_measurements(results, folder / layout.MEASUREMENTS)
    for suite, module in sections.items():
        own = [series for series in results.series if series.suite == suite]
        headlines += getattr(module, "headlines", parts.headlines)(own)
        if write_files := getattr(module, "write_files", None):
            write_files(results)
    for name, nodes in ((layout.SUSPECTS, verdict.suspects), (layout.DRAIN, verdict.drain)):
        write_whole(folder / name, f"{fold(nodes)}\n" if nodes else "", durable=False)
    write_whole(folder / layout.MARKDOWN, plain.markdown(verdict, headlines), durable=False)
    write_whole(folder / layout.JUNIT, junit(verdict), durable=False)
    write_whole(folder / layout.REPORT, _page(verdict, sections))


def _page(verdict: Verdict, sections: Sections) -> str:
    def of_suites(name: str) -> Markup:
        """Each suite's template of this name. One that has no section gets the plain one."""
        pieces, part = [], environment.get_template("parts.html").module
        for suite, module in sections.items():
            if (own := f"{suite}/{name}") in environment.list_templates() or name == "section.html":
                template = environment.select_template([own, name])
                pieces.append(template.render(suite=suite, report=module, part=part))
        return Markup("".join(pieces))

    folders = {
        suite: jinja2.FileSystemLoader(Path(str(module.__file__)).with_name("templates"))
        for suite, module in sections.items()
        if module
    }
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader("seatrial.report"), jinja2.PrefixLoader(folders)]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "quantity": lambda measurement: format_quantity(measurement.value, measurement.unit),
        "quantity_of": lambda values, key: format_quantity(values[key], values["unit"]),
        "in_unit": format_quantity,
        "bytes": format_bytes,
        "fold": fold,
        "shared_conditions": shared_conditions,
        "number": format_number,
        "time": lambda moment: f"{moment:%Y-%m-%d %H:%M} UTC",
        "quoted": lambda path: shlex.quote(str(path)),
        "culprit": links.culprit,
        "readings": findings.readings_of,
    }
    environment.globals |= {
        "grouping": grouping,
        "parts": parts,
        "beside_each_other": beside_each_other,
        "of_suites": of_suites,
        "absent": [name for name in suite_names() if name not in sections],
        "verdict": verdict,
        "commands": commands(verdict),
        "history": list(history(verdict)),
        "repeats": list(repeats(verdict)),
        "results": verdict.results,
        "plan": verdict.results.plan,
    }
    return environment.get_template("report.html").render(version=__version__, now=now())
