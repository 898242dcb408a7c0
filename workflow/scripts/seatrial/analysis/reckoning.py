"""A storage figure, reckoned in two ways. Pure arithmetic.

Seatrial divides total work by total time. DLIO takes the mean of the epochs' or the checkpoints'
rates, in which a slow one weighs no more than a fast one, so its figure is never the lower.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, harmonic_mean

from seatrial.core.config.units import GIB, MIB, format_number, format_quantity
from seatrial.core.result import Result

TOTAL = "total work over total time"
_OF_CHECKPOINTS = {"write_rate": "writes ", "read_rate": "reads "}
_LEADS = {"au": "AU ", "samples_per_second": "", "bytes_per_second": "", **_OF_CHECKPOINTS}


@dataclass(frozen=True)
class Figure:
    metric: str
    unit: str
    total: float  # total work over total time
    mean: float  # of the epochs or the checkpoints
    floor: float | None = None

    @property
    def parts(self) -> str:
        return "checkpoints" if self.metric in _OF_CHECKPOINTS else "epochs"

    @property
    def differs(self) -> bool:
        """In the digits that are shown, or in what it says of the floor."""
        total, mean = (format_quantity(x, self.unit) for x in (self.total, self.mean))
        return total != mean or self.splits

    @property
    def splits(self) -> bool:
        """Whether only the mean meets the floor."""
        return self.floor is not None and self.total < self.floor <= self.mean

    def in_dlios_unit(self, value: float) -> str:
        """DLIO writes these as MB and GB."""
        size, name = (GIB, "GiB/s") if self.metric in _OF_CHECKPOINTS else (MIB, "MiB/s")
        return f"{format_number(value / size)} {name}"

    def text(self, value: float) -> str:
        text = _LEADS[self.metric] + format_quantity(value, self.unit)
        return f"{text} ({self.in_dlios_unit(value)})" if self.unit == "B/s" else text


def figures(runs: Sequence[Result]) -> list[Figure]:
    """Of one run, or of the runs that a set counts."""
    return of_set([_of_run(run) for run in runs])


def _of_run(run: Result) -> list[Figure]:
    own = (m for m in run.measurements if m.metric in _LEADS)
    return [Figure(m.metric, m.unit, m.value, fmean(m.samples or [m.value]), m.floor) for m in own]


def of_set(runs: Sequence[Sequence[Figure]]) -> list[Figure]:
    """The rules take the mean of runs. A checkpoint's total rate follows from its mean time."""
    found = []
    for metric in _LEADS:
        if each := [x for run in runs for x in run if x.metric == metric]:
            totals = [x.total for x in each]
            total = harmonic_mean(totals) if metric in _OF_CHECKPOINTS else fmean(totals)
            found.append(replace(each[0], total=total, mean=fmean(x.mean for x in each)))
    return found


def by_the_mean(found: Sequence[Figure]) -> str:
    """Empty if the two ways agree."""
    if not any(x.differs for x in found):
        return ""
    listed = ", ".join(x.text(x.mean) for x in found)
    text = f"By the mean of {found[0].parts}, as DLIO reckons: {listed}."
    if any(x.splits for x in found):
        text += f" That AU would meet the floor, but Seatrial judges by {TOTAL}."
    return text


def other_way(runs: Sequence[Result]) -> str:
    """What DLIO's way gives for these runs. Empty if the two ways agree."""
    return by_the_mean(figures(runs))
