"""Put a node's archive together, and write it."""

import io
import os
import re
import tarfile
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import jinja2

from seatrial import __version__
from seatrial.analysis.evidence.redaction import Redactor
from seatrial.analysis.verdict import Verdict
from seatrial.core.document import json_text
from seatrial.core.errors import SeatrialError
from seatrial.core.files import naming
from seatrial.core.result import now
from seatrial.report.archive.case_files import CaseFiles
from seatrial.report.archive.node_record import NodeRecord
from seatrial.report.evidence_blocks import by_attempt
from seatrial.report.node_states import node_states
from seatrial.report.page import prose
from seatrial.report.remedies import instruction

_PAGES = ("summary.html", "summary.txt", "evidence.html", "commands.txt", "contents.txt")


def archive_name(verdict: Verdict, node: str) -> str:
    return re.sub(r"[^\w.-]", "_", f"evidence-{verdict.results.plan.campaign}-{node}")


def archive_files(record: NodeRecord) -> dict[str, str]:
    """The text of each file, by its path in the archive."""
    verdict, node, plan = record.verdict, record.node, record.verdict.results.plan
    nodes = {*plan.fingerprints, *plan.excluded}
    redactor = Redactor([plan.campaign, *nodes, *verdict.results.by_folder], nodes - {node})
    redactor.learn_from_shell(os.environ)
    cases = CaseFiles(verdict.results, node, redactor)
    files = cases.gather(record.cases)
    about = {"format": 1, "campaign": plan.campaign, "scale": plan.scale, "node": node}
    data: dict[str, dict[str, Any]] = {
        "findings.json": {"findings": record.findings_json()},
        "inventory.json": record.inventory_json(),
        "health.json": record.health_json(),
        "measurements.json": {"measurements": record.measurements_json()},
        "history.json": {"history": record.history},
    }
    files |= {name: json_text(about | redactor.content(each)) for name, each in data.items()}
    state, why = node_states(verdict)[node]
    known = {"record": record, "node": node, "state": state, "why": why}
    known |= {"cases": cases, "attempts": by_attempt(record.evidence)}
    environment = _environment(redactor)
    environment.globals["plan"] = plan  # Imported macros use it too.
    pages = {name: environment.get_template(f"archive/{name}").render(known) for name in _PAGES}
    return pages | files


def _environment(redactor: Redactor) -> jinja2.Environment:
    """Secrets go before a text is escaped or shortened, as they would not be recognized after."""

    def cleaned(value: object) -> object:
        return redactor.text(value) if type(value) is str else value

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("seatrial.report"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=cleaned,
    )
    environment.filters |= {"prose": lambda text: prose(cleaned(text)), "cleaned": cleaned}
    environment.globals |= {"instruction": instruction, "version": __version__, "now": now()}
    return environment


def require_new(path: Path) -> None:
    if os.path.lexists(path):
        raise SeatrialError(f"{path} exists already. Delete it, or name another with --output.")


def write_archive(path: Path, folder: str, files: dict[str, str]) -> None:
    """A zip file if the name ends so, and otherwise a tar.gz. It unpacks into `folder`."""
    contents = {f"{folder}/{name}": text.encode(errors="replace") for name, text in files.items()}
    require_new(path)
    with naming(path):
        file = path.open("xb")
        try:
            with file:
                (_write_zip if path.suffix.lower() == ".zip" else _write_tar)(file, contents)
        except BaseException:
            path.unlink()
            raise


def _write_tar(file: BinaryIO, contents: dict[str, bytes]) -> None:
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name, content in contents.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(content), int(now().timestamp())
            archive.addfile(entry, io.BytesIO(content))


def _write_zip(file: BinaryIO, contents: dict[str, bytes]) -> None:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
