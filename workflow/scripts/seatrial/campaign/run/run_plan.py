"""A campaign's plan and what is left of it, as the workflow and `seatrial plan` ask for them.

Nothing here writes, or starts a job.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from seatrial import __version__
from seatrial.campaign.run.batches import DONE, batches
from seatrial.campaign.run.preflight import Preflight
from seatrial.campaign.run.staleness import staleness
from seatrial.campaign.site import Site
from seatrial.campaign.suites import benchmark_of
from seatrial.core import plan as layout
from seatrial.core.attempts import ATTEMPTS
from seatrial.core.config.settings import nearest
from seatrial.core.config.units import GIB
from seatrial.core.document import json_text
from seatrial.core.errors import SeatrialError
from seatrial.core.faults import FAULTS
from seatrial.core.files import holds
from seatrial.core.plan import Case, Plan, inventory_folder
from seatrial.core.system.fingerprint import digest_for, fingerprint
from seatrial.core.system.machine import is_this_machine

PREFLIGHT = "preflight"  # a file that no job ever makes: what needs it cannot start


class RunPlan:
    """Without a preflight, as in a dry run, other nodes are assumed to be unchanged."""

    def __init__(self, site: Site, findings: Preflight | None = None) -> None:
        self.site, self.folder = site, site.folder
        self.findings = findings = findings or Preflight()
        self._fingerprints = {x: facts for x in site.nodes if (facts := self._fingerprint(x))}
        memory = {node: facts["memory_gib"] * GIB for node, facts in self._fingerprints.items()}
        self.plan = Plan(
            campaign=site.campaign.campaign,
            scale=site.campaign.scale,
            seatrial=__version__,
            fingerprints=self._digests(measured=True),
            with_optional_tools=self._digests(measured=False),
            excluded=site.excluded,
            acceptance=site.acceptance,
            asked=site.campaign.asked,
            run_with=site.run_with,
            cases=tuple(site.cases(memory, findings.fault)),
        )
        self.cases = {case.spec.folder: case for case in self.plan.cases}
        refuted = {inventory_folder(node): "the node lacks hardware" for node in findings.lacking}
        self.staleness = staleness(self.folder, self.plan, refuted)
        self.blocked = {
            name: fault
            for name, case in self.cases.items()
            if name in self.staleness.pending
            and not benchmark_of(case.spec).serves_all_nodes
            and (fault := findings.fault(case.spec.nodes, case.data_folder))
        }
        ready = self.staleness.pending - self.blocked.keys() if site.transport == "slurm" else set()
        self.batches = batches(case for name, case in self.cases.items() if name in ready)

    def _fingerprint(self, node: str) -> dict[str, Any] | None:
        if answer := self.findings.answers.get(node):
            return answer.fingerprint
        if self.site.transport != "slurm" and is_this_machine(node):
            return fingerprint()
        with suppress(FileNotFoundError, ValueError):
            return dict(json.loads(layout.fingerprint_path(self.folder, node).read_bytes()))
        return None

    def _digests(self, *, measured: bool) -> dict[str, str]:
        known = self._fingerprints
        return {node: digest_for(known.get(node), measured=measured) for node in self.site.nodes}

    def case(self, name: str) -> Case:
        """A batch is given as one case."""
        if name in self.batches:
            return self.batches[name].as_one
        if name not in self.cases:
            raise SeatrialError(
                f"The campaign has no case {name}; the nearest is {nearest(name, self.cases)}."
            )
        return self.cases[name]

    def output(self, name: str) -> str:
        return str(self.folder / name / (DONE if name in self.batches else self.case(name).output))

    def outputs(self, suite: str | None = None) -> list[str]:
        """The files to make. Left out: preparing steps that nothing needs, and batched cases."""
        batched = {case.spec.folder for batch in self.batches.values() for case in batch.cases}
        pending = self.staleness.pending
        wanted = (x for x, case in self.cases.items() if x in pending or not case.prepares)
        names = (x for x in (*wanted, *self.batches) if x not in batched)
        suites = (suite, "inventory")
        return [self.output(x) for x in names if not suite or self.case(x).spec.suite in suites]

    def inputs(self, name: str) -> list[str]:
        """A finished case waits for nothing, so that nothing upstream reruns it."""
        if name not in self.staleness.pending and Path(self.output(name)).exists():
            return []
        needs = [self.output(need) for need in self.case(name).needs]
        return [*needs, str(self.folder / PREFLIGHT)] if name in self.blocked else needs

    def report_is_current(self) -> bool:
        reports = [self.folder / name for name in layout.REPORTS]
        if not all(path.exists() for path in reports) or any(self.changed_files()):
            return False
        sources = [self.folder / layout.PLAN, self.folder / FAULTS, *map(Path, self.outputs())]
        sources += [self.folder / name / ATTEMPTS for name in self.cases]
        newest_ns = max(path.stat().st_mtime_ns for path in sources if path.exists())
        return newest_ns <= min(path.stat().st_mtime_ns for path in reports)

    def changed_files(self) -> Iterator[tuple[Path, str]]:
        """The plan, fingerprints and specs that differ from those stored."""
        files = {self.folder / layout.PLAN: self.plan.text()}
        for node, facts in self._fingerprints.items():
            files[layout.fingerprint_path(self.folder, node)] = json_text(facts)
        for name, case in self.cases.items():
            files[self.folder / name / layout.SPEC] = case.spec.text()
        return ((path, text) for path, text in files.items() if not holds(path, text))
