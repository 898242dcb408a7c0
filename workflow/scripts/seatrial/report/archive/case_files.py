"""The stored files that go into a node's archive: its own cases, and excerpts of shared ones."""

import glob
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.evidence.log import log_end, printable
from seatrial.analysis.evidence.origin import HEALTH_STATE
from seatrial.analysis.evidence.redaction import Redactor, may_be_passed_on
from seatrial.analysis.links import is_links, rails
from seatrial.core.attempts import ATTEMPTS, read_attempts
from seatrial.core.config.units import MIB, format_bytes
from seatrial.core.confirmation import CONFIRM
from seatrial.core.document import json_text
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.nccl_logs import KEPT
from seatrial.core.files_within import open_within
from seatrial.core.plan import LAUNCH, LOG, LOGS, RESULT, SPEC, SUPERSEDED, inventory_folder
from seatrial.core.spec import Spec

EXCERPT = "result-excerpt.json"
_LOG_BYTES, _FILE_BYTES, _ALL_BYTES = MIB // 4, 16 * MIB, 128 * MIB
_MOST_SHARED_CASES, _MOST_ATTEMPTS, _MOST_MEASUREMENTS = 20, 50, 2000
_MOST_OF_A_KIND = 16  # earlier results or further logs of one case


class CaseFiles:
    """Files are chosen by name, so whatever else lies in a case's folder stays at the site."""

    def __init__(self, results: CampaignResults, node: str, redactor: Redactor) -> None:
        self._results, self._node, self._redactor = results, node, redactor
        self._folder, self._size_bytes = results.folder, 0
        self._contents: dict[str, Any] = {}  # a text, or what a JSON file holds
        self.left_out: list[str] = []
        self.variables_left_out: set[str] = set()

    def gather(self, of_findings: dict[str, datetime | None]) -> dict[str, str]:
        """`of_findings` has the cases that findings rest on, each with the attempt's start."""
        own = dict.fromkeys(self._own_cases())
        for name in sorted(own, key=lambda name: name not in of_findings):
            self._add_own(name)
        added = {*own, *map(os.path.dirname, self._contents)}  # with their later readings
        shared = [name for name in of_findings if name not in added]
        for name in shared[:_MOST_SHARED_CASES]:
            self._add_shared(name, of_findings[name])
        self._add_manifests([name for name in of_findings if name in own])
        if rest := shared[_MOST_SHARED_CASES:]:
            self.left_out.append(f"{len(rest):,} more shared cases, such as {rest[0]}")
        # A secret that one file names may stand without its name in an earlier one.
        for content in self._contents.values():
            self._redactor.content(content)
        return {name: self._text(name, content) for name, content in self._contents.items()}

    def _text(self, name: str, content: Any) -> str:
        cleaned = self._redactor.content(content)
        if name.endswith(".jsonl"):
            return "".join(f"{json.dumps(line)}\n" for line in cleaned)
        return cleaned if isinstance(cleaned, str) else json_text(cleaned)

    def _own_cases(self) -> Iterator[str]:
        """Also those that the plan no longer lists, as when the node is excluded."""
        node, planned = self._node, self._results.by_folder
        for name, case in planned.items():
            # A client of a file system is not what a storage case measures.
            if case.spec.nodes == (node,) and case.subject != "storage" and not case.prepares:
                yield name
        for path in sorted(self._folder.glob(f"*/*{glob.escape(node)}")):
            if (name := f"{path.parent.name}/{path.name}") not in planned:
                spec = self._json(f"{name}/{SPEC}") or {}
                if spec.get("nodes") == [node] or name == inventory_folder(node):
                    yield name

    def _with_later_readings(self, name: str) -> list[str]:
        pattern = f"{CONFIRM}/{glob.escape(name.replace('/', '.'))}.{'[0-9a-f]' * 8}.[0-9]"
        return [name, *self._matching("", pattern)]

    def _matching(self, name: str, pattern: str) -> list[str]:
        paths = sorted((self._folder / name).glob(pattern))
        if rest := paths[:-_MOST_OF_A_KIND]:
            self.left_out.append(f"{len(rest):,} more files like {name}/{pattern}")
        return [x.relative_to(self._folder).as_posix() for x in paths[-_MOST_OF_A_KIND:]]

    def _add_own(self, case: str) -> None:
        for name in self._with_later_readings(case):
            self._add_spec(name)
            for file in (f"{name}/{RESULT}", *self._matching(name, f"{SUPERSEDED}/*-{RESULT}")):
                result = self._json(file)
                if result and result["spec"]["nodes"] == [self._node]:
                    self._add(file, result)
            if name == inventory_folder(self._node):
                for file in (f"{name}/fingerprint.json", f"{name}/{HEALTH_STATE}"):
                    self._add(file, self._json(file))
            self._add_attempts(name)
            for file in (f"{name}/{LOG}", *self._matching(name, f"{LOGS}/*")):
                self._add(file, self._log(file))
            self._add_nccl_logs(name)

    def _add_manifests(self, cases: list[str]) -> None:
        """A case cannot run again without what its preparing steps left, as where its model is."""
        planned = {x.spec.folder: x for x in self._results.plan.cases}
        needs = (need for name in cases if name in planned for need in planned[name].needs)
        for name in dict.fromkeys(needs):
            if planned[name].prepares:
                self._add(file := f"{name}/{planned[name].output}", self._json(file))

    def _add_shared(self, case: str, started: datetime | None) -> None:
        for name in self._with_later_readings(case):
            self._add_spec(name)
            result, start = self._json(f"{name}/{RESULT}", is_limited=False), started
            if result and self._node in result["spec"]["nodes"]:
                self._add(f"{name}/{EXCERPT}", self._excerpt(name, result))
                if name != case or not start:
                    start = datetime.fromisoformat(result["provenance"]["started"])
            self._add_attempts(name)
            if start:
                self._add(f"{name}/{LOG}", log_end(self._folder, name, start).text)
            self._add_nccl_logs(name)

    def _excerpt(self, name: str, result: dict[str, Any]) -> dict[str, Any]:
        """What it says about this node, and about all of its nodes together."""
        about = (self._node, "")
        measurements = [x for x in result.get("measurements", ()) if x.get("node", "") in about]
        kept = ("started", "finished", "versions", "beside")
        excerpt = {
            "case": result["spec"]["case"],
            "measurements": measurements[:_MOST_MEASUREMENTS],
            "measurements_left_out": len(measurements[_MOST_MEASUREMENTS:]),
            "health": [x for x in result.get("health", ()) if self._is_about_the_node(x)],
        } | {key: value for key, value in result["provenance"].items() if key in kept}
        if (case := self._results.by_folder.get(name)) and is_links(case):
            excerpt["links"] = [
                {"rail": x.name, "ends": [x.nodes[end] for end in x.pairs[index]]}
                | {"latency_us": x.latency_us[index], "bytes_per_s": x.bytes_per_s[index]}
                for x in rails(case)
                if self._node in x.nodes
                for index in np.flatnonzero((x.pairs == x.nodes.index(self._node)).any(axis=1))
            ]
        return excerpt

    def _is_about_the_node(self, warning: dict[str, Any]) -> bool:
        return self._node in (warning["node"], *warning.get("among", ()))

    def _add_spec(self, name: str) -> None:
        self._redactor.content(self._json(f"{name}/{LAUNCH}"))  # only to learn its secrets
        if spec := self._json(f"{name}/{SPEC}"):
            env = spec.get("env", {})
            self.variables_left_out |= {x for x in env if not may_be_passed_on(x, env[x])}
            self._add(f"{name}/{SPEC}", spec)

    def _add_attempts(self, name: str) -> None:
        if self._read(f"{name}/{ATTEMPTS}", 0) is None:
            return
        own = [x for x in read_attempts(self._folder / name) if self._node in x.hosts]
        lines = [x.model_dump(mode="json") for x in own[-_MOST_ATTEMPTS:]]
        for line in lines:
            line["faults"] = [x for x in line["faults"] if self._is_about_the_node(x)]
        self._add(f"{name}/{ATTEMPTS}", lines)

    def _add_nccl_logs(self, name: str) -> None:
        for file in self._matching(name, f"{KEPT}/*/{glob.escape(self._node)}-*.log"):
            if os.path.basename(file).rpartition("-")[0] == self._node:
                self._add(file, self._log(file))

    def _add(self, file: str, content: Any) -> None:
        if not content:
            return
        size_bytes = len(content if isinstance(content, str) else json.dumps(content))
        if self._size_bytes + size_bytes > _ALL_BYTES:
            self.left_out.append(f"{file}: the archive is full")
            return
        self._size_bytes += size_bytes
        self._contents[file] = content

    def _read(self, file: str, most_bytes: int | None) -> tuple[bytes, bool] | None:
        """The end of a file, and whether that is all of it."""
        try:
            with open_within(self._folder, file) as opened:
                size_bytes = opened.seek(0, os.SEEK_END)
                skipped = opened.seek(0 if most_bytes is None else max(size_bytes - most_bytes, 0))
                return opened.read(size_bytes - skipped), not skipped
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            self.left_out.append(f"{file}: it is no readable, plain file of the campaign")
            return None

    def _json(self, file: str, *, is_limited: bool = True) -> dict[str, Any] | None:
        if not (read := self._read(file, _FILE_BYTES if is_limited else None)):
            return None
        with suppress(ValueError, SeatrialError):
            if read[1] and isinstance(content := json.loads(read[0]), dict):
                if file.endswith((SPEC, RESULT)):
                    Spec.model_validate(content.get("spec") if file.endswith(RESULT) else content)
                return content
        why = "damaged" if read[1] else f"larger than {format_bytes(_FILE_BYTES, binary=True)}"
        self.left_out.append(f"{file}: it is {why}")
        return None

    def _log(self, file: str) -> str:
        content, is_whole = self._read(file, _LOG_BYTES) or (b"", True)
        if is_whole:
            return printable(content)
        # Half a line could hold a secret without its name.
        return "[Only the end of this log is here.]\n" + printable(content.partition(b"\n")[2])
