"""What the workflow asks of a campaign: which files it wants, and which are out of date.

Building a `Driver` only reads. All that the driver writes, it writes in `begin`.
"""

from collections.abc import Iterator
from pathlib import Path

from seatrial import __version__
from seatrial.campaign.settings import Campaign
from seatrial.campaign.suites import benchmark_of
from seatrial.core import plan as layout
from seatrial.core.attempts import ATTEMPTS
from seatrial.core.document import digest, json_text
from seatrial.core.errors import SeatrialError
from seatrial.core.files import holds, write_whole
from seatrial.core.fingerprint import fingerprint
from seatrial.core.machine import node_name
from seatrial.core.plan import Plan, standing
from seatrial.core.settings import nearest
from seatrial.core.supervise import set_aside
from seatrial.suites.storage.cases import data_dir


class Driver:
    def __init__(self, campaign: Campaign) -> None:
        self.folder = Path("results", campaign.campaign)
        self._campaign = campaign
        self._fingerprints = {node_name(): fingerprint()}
        self.plan = Plan(
            campaign=campaign.campaign,
            scale=campaign.scale,
            seatrial=__version__,
            fingerprints={node: digest(facts) for node, facts in self._fingerprints.items()},
            cases=tuple(campaign.cases(tuple(self._fingerprints))),
        )
        self._cases = {case.spec.folder: case for case in self.plan.cases}
        self._outdated: dict[str, str] = {}
        self._pending: set[str] = set()
        self._survey()

    def _survey(self) -> None:
        """Find the cases that have to run, and the preparing steps that those rely on."""
        lapsed: set[str] = set()  # steps whose output is there, but cannot be built on
        suspect: set[str] = set()  # steps that prepared for a case which then failed
        prepared = {}
        for name, case in self._cases.items():
            state = standing(self.folder, self.plan, case)
            if not case.prepares:
                if state.outdated:
                    self._outdated[name] = state.outdated
                if not state.result:
                    self._pending.add(name)
                if state.status == "failed":
                    suspect.update(case.needs)
            elif state.result:
                prepared[name] = state.result
            else:
                (lapsed if state.outdated else self._pending).add(name)
        # A step that nothing is waiting for is left alone: its dataset may be deleted by now.
        for name, case in reversed(self._cases.items()):
            for need in case.needs if name in self._pending else ():
                still_holds = benchmark_of(self._cases[need].spec).still_holds
                if need in lapsed or (
                    need in prepared
                    and still_holds
                    and (need in suspect or not still_holds(prepared[need]))
                ):
                    self._pending.add(need)

    def output(self, name: str) -> str:
        return str(self.folder / name / self._cases[name].output)

    def outputs(self) -> list[str]:
        return [self.output(name) for name in self._cases]

    def is_pending(self, name: str) -> bool:
        if name not in self._cases:
            raise SeatrialError(
                f"The campaign has no case {name}; the nearest is {nearest(name, self._cases)}."
            )
        return name in self._pending

    def inputs(self, name: str) -> list[str]:
        """A finished case waits for nothing that is pending, so nothing upstream reruns it."""
        needs = self._cases[name].needs
        return [self.output(n) for n in needs if name in self._pending or n not in self._pending]

    def report_is_current(self) -> bool:
        reports = [self.folder / layout.REPORT, self.folder / layout.MEASUREMENTS]
        if not all(path.exists() for path in reports) or any(self._changed_files()):
            return False
        sources = [self.folder / layout.PLAN, *map(Path, self.outputs())]
        sources += [self.folder / name / ATTEMPTS for name in self._cases]
        newest_ns = max(path.stat().st_mtime_ns for path in sources if path.exists())
        return newest_ns <= min(path.stat().st_mtime_ns for path in reports)

    def begin(self) -> Iterator[str]:
        """Write the specs, before any job starts. Yields what the user should know."""
        if (storage := self._campaign.storage) and not storage.data_dir:
            data_dir(storage).mkdir(exist_ok=True)
        # Should this run be killed, no report is better than one of other results.
        for name in (layout.REPORT, layout.MEASUREMENTS):
            (self.folder / name).unlink(missing_ok=True)
        for name, reason in self._outdated.items():
            kept = set_aside(Path(self.output(name)))
            yield f"{name} is out of date: {reason}. The earlier result is now {kept}."
        for path, text in self._changed_files():
            write_whole(path, text, durable=False)

    def _changed_files(self) -> Iterator[tuple[Path, str]]:
        files = {self.folder / layout.PLAN: self.plan.text()}
        for node, facts in self._fingerprints.items():
            files[layout.fingerprint_path(self.folder, node)] = json_text(facts)
        for name, case in self._cases.items():
            files[self.folder / name / layout.SPEC] = case.spec.text()
        return ((path, text) for path, text in files.items() if not holds(path, text))
