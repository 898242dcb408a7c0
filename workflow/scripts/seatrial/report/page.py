"""The HTML report: one page that needs no network."""

import re
import shlex
from importlib import import_module
from pathlib import Path
from types import ModuleType

import jinja2
from markupsafe import Markup, escape

from seatrial import __version__
from seatrial.analysis import findings, links, parts
from seatrial.analysis.conditions import in_words
from seatrial.analysis.confirmation import repeats
from seatrial.analysis.history import history
from seatrial.analysis.verdict import Verdict
from seatrial.campaign.suites import suite_names
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted, format_bytes, format_number, format_quantity
from seatrial.core.result import now, shared_conditions
from seatrial.report import grouping
from seatrial.report.main_results import main_results
from seatrial.report.summary import summarize

Sections = dict[str, ModuleType | None]  # each planned suite's report module, if it has one
_CAVEATS = ("waiver", "repair", "warning", "note")


def prose(text: object) -> Markup:
    """Escape a text, and show what it has between backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _css_text(text: str) -> Markup:
    """For a string in a style sheet, which no character of a user's text may end."""
    return Markup(re.sub(r"[^\w .-]", lambda found: f"\\{ord(found[0]):x} ", text))


def _headings(html: Markup) -> list[tuple[str, str]]:
    """The id and the title of each section, without the label of a smoke run."""
    return [
        (Markup(name).unescape(), Markup(re.sub(r'<span class="tag.*', "", title)).striptags())
        for name, title in re.findall(r'<h2 id="([^"]+)"[^>]*>(.*?)</h2>', html, re.DOTALL)
    ]


_FILTERS = {
    "quantity": lambda measurement: format_quantity(measurement.value, measurement.unit),
    "quantity_of": lambda values, key: format_quantity(values[key], values["unit"]),
    "in_unit": format_quantity,
    "bytes": format_bytes,
    "counted": counted,
    "fold": fold,
    "shared_conditions": shared_conditions,
    "in_words": in_words,
    "number": format_number,
    "time": lambda moment: f"{moment:%Y-%m-%d %H:%M} UTC",
    "quoted": lambda path: shlex.quote(str(path)),
    "culprit": links.culprit,
    "readings": findings.readings_of,
    "prose": prose,
    "css_text": _css_text,
    "headings": _headings,
}


def page(verdict: Verdict, sections: Sections) -> str:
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
    summary = summarize(verdict)
    environment.filters |= _FILTERS
    environment.globals |= {
        "module": lambda name: import_module(f"seatrial.{name}"),
        "grouping": grouping,
        "parts": parts,
        "of_suites": of_suites,
        "absent": [name for name in suite_names() if name not in sections],
        "verdict": verdict,
        "summary": summary,
        "caveats": {kind: [x.text for x in summary.caveats if x.kind == kind] for kind in _CAVEATS},
        "commands": summary.commands,
        "main_results": main_results(verdict.results, verdict.findings),
        "history": list(history(verdict)),
        "repeats": list(repeats(verdict)),
        "results": verdict.results,
        "plan": verdict.results.plan,
    }
    return environment.get_template("report.html").render(version=__version__, now=now())
