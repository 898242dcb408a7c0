"""Compare the seeded trainings of all devices. docs/seeded-training.md gives the rules.

This is not in `analysis`, as the driver has to record a wrong result before it replaces one.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path

from seatrial.core.config.units import counted
from seatrial.core.confirmation import LATER_READINGS, cases_with_readings, reading_folder
from seatrial.core.document import DamagedFileError
from seatrial.core.plan import PLAN, RESULT, Plan, case_state, result_digest
from seatrial.core.result import Result
from seatrial.core.seeded_training import BENCHMARK, NodeTrainings, Trace

_IF_STEADY = " It gives the same bits each time, so rule out its software before replacing it."


@dataclass
class Member:
    """One device, with its trainings from all the readings of its case."""

    node: str
    part: str
    bus_id: str
    case: str
    started: datetime  # its case's first reading
    traces: list[Trace] = field(default_factory=list)
    readings: int = 0

    @property
    def label(self) -> str:
        return f"{self.part} of {self.node}" + (f" ({self.bus_id})" if self.bus_id else "")

    @property
    def digests(self) -> set[str]:
        return {trace.digest for trace in self.traces}

    @property
    def is_steady(self) -> bool:
        """Whether it agrees with itself."""
        return len(self.digests) == 1

    @property
    def was_read_again(self) -> bool:
        return self.readings > len(LATER_READINGS)


@dataclass
class Peers:
    """The devices of one stack, which ought to agree to the bit."""

    stack: dict[str, str]
    members: list[Member]

    @cached_property
    def support(self) -> Counter[str]:
        """For each training, how many devices gave it at least once."""
        return Counter(digest for member in self.members for digest in member.digests)

    @cached_property
    def nodes(self) -> set[str]:
        return {member.node for member in self.members}

    def nodes_giving(self, digest: str) -> set[str]:
        return {member.node for member in self.members if digest in member.digests}

    @cached_property
    def varying(self) -> list[Member]:
        return [member for member in self.members if not member.is_steady]

    def _are_few(self, some: Sequence[Member]) -> bool:
        """Faults strike few devices, or a node or two and spare the others. Software does not."""
        count = len(self.members)
        is_local = len({member.node for member in some}) <= min(2, len(self.nodes) // 2)
        return 2 * len(some) <= count and (is_local or len(some) <= max(2, count // 10))

    @cached_property
    def is_deterministic(self) -> bool:
        return self._are_few(self.varying)

    @cached_property
    def usual(self) -> Trace | None:
        """What a healthy device gives, if the evidence singles that out."""
        if not self.is_deterministic:
            return None
        steady = [member for member in self.members if member.is_steady]
        given = {member.traces[0].digest: member.traces[0] for member in steady}
        (best, most), *others = self.support.most_common(2)
        if best not in given or 2 * most < len(self.members) or any(x == most for _, x in others):
            # A repeat settles it only if all the others contradict themselves.
            if len(given) > 1 or not any(member.was_read_again for member in steady):
                return None
            (best,) = given
        alone = [x for x in self.members if x.digests != {best} and self.is_alone(x)]
        return given[best] if self._are_few(alone) else None

    @cached_property
    def agreeing(self) -> list[Member]:
        return [x for x in self.members if self.usual and x.digests == {self.usual.digest}]

    @cached_property
    def odd(self) -> list[Member]:
        """Nobody is odd beside a training that has not learned, since that may be the wrong one."""
        if not (self.usual and self.usual.has_learned):
            return []
        return [member for member in self.members if member.digests != {self.usual.digest}]

    def is_alone(self, member: Member) -> bool:
        """Faults do not give two devices the same wrong bits. A difference in their set-up does."""
        return any(self.support[digest] == 1 for digest in member.digests)

    def _mostly_agrees(self, member: Member) -> bool:
        right = [x for x in member.traces if self.usual and x.digest == self.usual.digest]
        return 2 * len(right) >= len(member.traces)

    @cached_property
    def _stray_nodes(self) -> set[str]:
        return {member.node for member in self.odd if self._mostly_agrees(member)}

    def may_be_software(self, member: Member) -> bool:
        """Faults strike about one device in 1,000. A rare race in a kernel strikes anywhere."""
        are_many = len(self._stray_nodes) > max(2, len(self.members) // 1000)
        return are_many and self._mostly_agrees(member)

    def to_confirm(self, member: Member) -> list[Member]:
        """Those that are still to be read again before an odd device is blamed."""
        witness = self.agreeing if len(self.agreeing) == 1 else []
        return [x for x in (member, *witness) if not x.was_read_again]

    def evidence(self, member: Member) -> str:
        """For an odd device."""
        assert self.usual
        wrong = [trace for trace in member.traces if trace.digest != self.usual.digest]
        return (
            f"The seeded training on {member.label} differs from that of "
            f"{counted(len(self.agreeing), 'peer')} in {len(wrong)} of {len(member.traces)} runs. "
            f"Its state first differs {wrong[0].departure(self.usual)}."
        )

    @cached_property
    def corrupt(self) -> list[Member]:
        confirmed = (x for x in self.odd if not self.to_confirm(x))
        return [x for x in confirmed if self.is_alone(x) and not self.may_be_software(x)]


def compare(cases: Iterable[Sequence[Result]]) -> list[Peers]:
    """Each case gives its readings, the first one first. The largest group comes first."""
    groups: dict[tuple[tuple[str, str], ...], dict[tuple[str, str], Member]] = {}
    for readings in cases:
        spec, started = readings[0].spec, readings[0].provenance.started
        for reading in (x for x in readings if x.status == "measured"):
            stored = NodeTrainings.model_validate(reading.details)
            for device in stored.devices:
                members = groups.setdefault(tuple(sorted(device.stack.items())), {})
                new = Member(spec.nodes[0], device.part, device.bus_id, spec.folder, started)
                member = members.setdefault((new.node, new.part), new)
                member.traces += [stored.traces[digest] for digest in device.trainings]
                member.readings += 1
    found = [Peers(dict(stack), list(members.values())) for stack, members in groups.items()]
    return sorted(found, key=lambda peers: -len(peers.members))


def corrupt_devices(campaign_dir: Path) -> Iterator[tuple[Member, str]]:
    """Those that the stored results confirm, each with its evidence."""
    repeated = {x for x in cases_with_readings(campaign_dir) if x.startswith(f"node/{BENCHMARK}-")}
    for peers in compare(_stored(campaign_dir, repeated) if repeated else ()):
        for member in peers.corrupt:
            yield member, peers.evidence(member) + (_IF_STEADY if member.is_steady else "")


def _stored(campaign_dir: Path, repeated: set[str]) -> Iterator[list[Result]]:
    try:
        plan = Plan.load(campaign_dir / PLAN)
    except (FileNotFoundError, DamagedFileError):
        return
    for case in (x for x in plan.cases if (x.spec.suite, x.spec.benchmark) == ("node", BENCHMARK)):
        if not (first := case_state(campaign_dir, plan, case).result):
            continue
        readings, name = [first], case.spec.folder
        for number in LATER_READINGS if name in repeated else ():
            folder = reading_folder(name, result_digest(campaign_dir / name) or "", number)
            with suppress(FileNotFoundError, DamagedFileError):
                readings.append(Result.load(campaign_dir / folder / RESULT))
        yield readings
