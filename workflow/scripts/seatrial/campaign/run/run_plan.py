"""A campaign's plan and what is left of it, as the workflow and `seatrial plan` ask for them.

Nothing here writes, or starts a job.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from seatrial import __version__
from seatrial.campaign.run import carried_over
from seatrial.campaign.run.batches import DONE, Batch, batches
from seatrial.campaign.run.burn_in_hours import from_hours
from seatrial.campaign.run.partial_links import on_fit_nodes
from seatrial.campaign.run.preflight import Preflight
from seatrial.campaign.run.readings import Readings, confirms, readings, stored_suspects
from seatrial.campaign.run.staleness import staleness
from seatrial.campaign.run.tally import Tally
from seatrial.campaign.site import Site
from seatrial.campaign.suites import benchmark_of
from seatrial.campaign.torch_cases import needs_torch_on_gpus
from seatrial.core import plan as layout
from seatrial.core.attempts import ATTEMPTS
from seatrial.core.config.settings import nearest
from seatrial.core.config.units import GIB
from seatrial.core.confirmation import SUSPECTED
from seatrial.core.document import json_text
from seatrial.core.errors import SeatrialError
from seatrial.core.faults import FAULTS
from seatrial.core.files import holds
from seatrial.core.node_health import HEALTH
from seatrial.core.plan import Case, Plan, inventory_folder
from seatrial.core.system.fingerprint import digest_for, fingerprint
from seatrial.core.system.machine import is_this_machine

PREFLIGHT = "preflight"  # a file that no job ever makes: what needs it cannot start


class RunPlan:
    """Without a preflight, as in a dry run, other nodes are assumed to be unchanged."""

    def __init__(self, site: Site, findings: Preflight | None = None) -> None:
        self.site, self.folder = site, site.folder
        racks = carried_over.racks(site, may_ask_slurm=findings is not None)
        self.findings = findings = findings or Preflight()
        self._fingerprints = {x: facts for x in site.nodes if (facts := self._fingerprint(x))}
        memory = {node: facts["memory_gib"] * GIB for node, facts in self._fingerprints.items()}
        self.gpus = {x: len(y["gpus"]) for x, y in self._fingerprints.items() if "gpus" in y}
        asked = site.cases(memory, findings.fault, self.gpus, racks)
        data_folders = {folder for case in asked for folder in case.folders}
        plan = Plan(
            campaign=site.campaign.campaign,
            scale=site.campaign.scale,
            seatrial=__version__,
            fingerprints=self._digests(measured=True),
            with_optional_tools=self._digests(measured=False),
            excluded=site.excluded,
            acceptance=site.acceptance,
            asked=site.campaign.asked,
            run_with=site.run_with,
            cases=tuple(asked),
            groups=site.groups,
            racks=racks,
            is_partial=bool(site.campaign.only),
            mounts=carried_over.mounts(site, findings, data_folders),
        )
        ruled_out = findings.unfit.keys() | findings.lacking.keys()
        plan, self.hours = from_hours(site, plan, ruled_out)
        asked = list(plan.cases)
        cases = tuple(on_fit_nodes(self.folder, plan, case, ruled_out) for case in plan.cases)
        plan = plan.model_copy(update={"cases": cases})
        self.cases = {case.spec.folder: case for case in cases}
        refuted = {inventory_folder(node): "the node lacks hardware" for node in findings.lacking}
        self.staleness = staleness(self.folder, plan, refuted)
        self.blocked = {
            name: fault
            for name, case in self.cases.items()
            if name in self.staleness.pending
            and not benchmark_of(case.spec).serves_all_nodes
            and (fault := self._obstacle(case))
        }
        self.plan = plan.model_copy(update={"dead": self._dead(asked)})

    def _obstacle(self, case: Case) -> str:
        if case.by_node and (self.findings.unfit or self.findings.lacking):
            fit = case.among(self.findings.answers.keys() - self.findings.lacking.keys())
            case = fit if fit.spec.nodes else case
        if fault := self.findings.fault(case.spec.nodes, case.data_folder):
            return fault
        users = case.spec.nodes if case.by_node else case.spec.nodes[:1]
        for folder in case.more_folders:
            if fault := self.findings.fault(users, folder):
                return fault
        mismatch = self.findings.wrong_torch(case.spec.nodes)
        return mismatch if mismatch and needs_torch_on_gpus(case) else ""

    @cached_property
    def ready(self) -> dict[str, Case]:
        """The cases that have to run, and that the preflight has not ruled out."""
        names = self.staleness.pending - self.blocked.keys()
        return {name: case for name, case in self.cases.items() if name in names}

    @cached_property
    def segments(self) -> dict[str, str]:
        """The group of each segment of the burn-in."""
        own = ((x, self.site.on_own_nodes(y)) for x, y in self.cases.items() if y.by_node)
        return {name: self.site.group_of(case.spec.nodes[0]) for name, case in own}

    @cached_property
    def batches(self) -> dict[str, Batch]:
        return batches(self.ready, self.site)

    def _dead(self, asked: list[Case]) -> dict[str, str]:
        """The silent nodes that miss a case, because it is blocked or goes on without them."""
        # One that has begun its burn-in goes on the record of faults instead.
        missing = {x for x in self.findings.silent & self.hours.short if not self.hours.loaded_s[x]}
        for case in (x for x in asked if self.findings.silent and not x.by_node):
            name = case.spec.folder
            taking_part = () if name in self.blocked else self.cases[name].spec.nodes
            missing |= self.findings.silent.intersection(case.spec.nodes).difference(taking_part)
        return {node: self.findings.unfit[node] for node in sorted(missing)}

    def _fingerprint(self, node: str) -> dict[str, Any] | None:
        if answer := self.findings.answers.get(node):
            return answer.fingerprint
        is_here = self.site.transport != "slurm" and is_this_machine(node)
        if is_here and node not in self.findings.unfit:  # Its GPU driver may hang.
            return fingerprint()
        with suppress(FileNotFoundError, ValueError):
            return dict(json.loads(layout.fingerprint_path(self.folder, node).read_bytes()))
        return None

    def _digests(self, *, measured: bool) -> dict[str, str]:
        known = self._fingerprints
        return {node: digest_for(known.get(node), measured=measured) for node in self.site.nodes}

    @cached_property
    def suspects_are_due(self) -> bool:
        """Whether the run has to list the suspects before it knows which readings to take."""
        return confirms(self.plan) and (bool(self.staleness.pending) or self._suspects_are_stale())

    def _suspects_are_stale(self) -> bool:
        plan = self.folder / layout.PLAN
        if not stored_suspects(self.folder) or not holds(plan, self._plan_text):
            return True
        if self.staleness.returning:
            return True
        results = (self.folder / name / layout.RESULT for name in self.cases)
        return _is_older([self.folder / SUSPECTED], [plan, *results])

    @cached_property
    def readings(self) -> Readings:
        is_known = confirms(self.plan) and not self.suspects_are_due
        return self._stored_readings() if is_known else Readings()

    @cached_property
    def reading_batches(self) -> dict[str, Batch]:
        return batches(self.readings.pending, self.site)

    def take_in_suspects(self) -> None:
        """Plan the readings, now that this run has listed the suspects."""
        self.readings = self._stored_readings()
        self.reading_batches = batches(self.readings.pending, self.site)

    def _stored_readings(self) -> Readings:
        return readings(self.folder, self.cases, self.findings.fault)

    def tally(self) -> Tally:
        knows_suspects = confirms(self.plan) and not self.suspects_are_due
        return Tally(self.folder, self.plan, self.staleness.pending, knows_suspects=knows_suspects)

    def batch(self, name: str) -> Batch | None:
        if name in self.cases:
            return None
        return self.batches.get(name) or self.reading_batches.get(name)

    def find(self, name: str) -> Case | None:
        """The case that is measured into this folder, for the first time or again."""
        return self.cases.get(name) or self.readings.pending.get(name)

    def case(self, name: str) -> Case:
        """A batch is given as one case."""
        if batch := self.batch(name):
            return batch.as_one
        if not (case := self.find(name)):
            raise SeatrialError(
                f"The campaign has no case {name}; the nearest is {nearest(name, self.cases)}."
            )
        return case

    def output(self, name: str) -> str:
        return str(self.folder / name / (DONE if self.batch(name) else self.case(name).output))

    def outputs(self, suite: str | None = None) -> list[str]:
        """The files to make.

        Left out: preparing steps that nothing needs, batched cases, and results that come back.
        """
        pending, returning = self.staleness.pending, self.staleness.returning
        unneeded = {x for x, case in self.cases.items() if case.prepares or x in returning}
        wanted = (x for x in self.cases if x in pending or x not in unneeded)
        return self._outputs(wanted, self.batches, suite)

    def reading_outputs(self, suite: str | None = None) -> list[str]:
        """Only those that are missing, so that no flag of Snakemake's can repeat a reading."""
        return self._outputs(self.readings.pending, self.reading_batches, suite)

    def _outputs(
        self, wanted: Iterable[str], shared: dict[str, Batch], suite: str | None
    ) -> list[str]:
        batched = {name for batch in shared.values() for name in batch.cases}
        names = (x for x in (*wanted, *shared) if x not in batched)
        suites = (suite, "inventory")
        return [self.output(x) for x in names if not suite or self.case(x).spec.suite in suites]

    def inputs(self, name: str) -> list[str]:
        """A finished case waits for nothing, so that nothing upstream reruns it.

        Nor does a later reading or a batch.
        """
        output = Path(self.output(name))
        if name not in self.cases or (name not in self.staleness.pending and output.exists()):
            return []
        pending, returning = self.staleness.pending, self.staleness.returning
        needs = [
            self.output(x) for x in self.case(name).needs if x in pending or x not in returning
        ]
        return [*needs, str(self.folder / PREFLIGHT)] if name in self.blocked else needs

    def report_is_current(self) -> bool:
        reports = [self.folder / name for name in layout.REPORTS]
        if not all(path.exists() for path in reports) or any(self.changed_files()):
            return False
        if self.staleness.returning:
            return False
        sources = [self.folder / layout.PLAN, self.folder / FAULTS, *map(Path, self.outputs())]
        sources.append(self.folder / HEALTH)
        sources += [self.folder / name / ATTEMPTS for name in self.cases]
        if confirms(self.plan):
            if self._suspects_are_stale() or (later := self._stored_readings()).pending:
                return False
            sources.append(self.folder / SUSPECTED)
            sources += [
                self.folder / x / y for x in later.folders for y in (layout.RESULT, ATTEMPTS)
            ]
        return not _is_older(reports, sources)

    @cached_property
    def _plan_text(self) -> str:
        return self.plan.text()

    def changed_files(self) -> Iterator[tuple[Path, str]]:
        """The plan, fingerprints and specs that differ from those stored."""
        files = {self.folder / layout.PLAN: self._plan_text}
        for node, facts in self._fingerprints.items():
            files[layout.fingerprint_path(self.folder, node)] = json_text(facts)
        for name, case in self.cases.items():
            files[self.folder / name / layout.SPEC] = case.spec.text()
        return ((path, text) for path, text in files.items() if not holds(path, text))


def _is_older(made: list[Path], sources: list[Path]) -> bool:
    """Whether a source that exists has changed since one of these files was made from it."""
    newest_ns = max(path.stat().st_mtime_ns for path in sources if path.exists())
    return newest_ns > min(path.stat().st_mtime_ns for path in made)
