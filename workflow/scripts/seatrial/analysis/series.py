"""Measurements as arrays, since a thousand nodes give too many for one object each."""

import re
from array import array
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted
from seatrial.core.confirmation import LATER_READINGS
from seatrial.core.faults import Evidence
from seatrial.core.plan import Subject, label_of
from seatrial.core.result import Better, Conditions, Role
from seatrial.core.spec import Spec
from seatrial.core.variant import Variant, holds

READINGS = 1 + len(LATER_READINGS)
_SEARCH = ("search_width", "batch_size", "processes")


@dataclass(frozen=True, eq=False)
class Location:
    spec: Spec
    node: str  # empty for a measurement of all the case's nodes
    part: str
    subject: Subject | None = "node"
    beside: int = 0  # the other groups that ran during its first reading
    variant: Variant | None = None

    @property
    def case_label(self) -> str:
        return label_of(self.spec, self.variant)

    @cached_property
    def owner(self) -> str:
        """The node to blame for it. A client is not blamed for a file system or a server."""
        alone = len(self.spec.nodes) == 1 and self.subject != "storage"
        return self.node or (self.spec.nodes[0] if alone else "")

    @cached_property
    def key(self) -> tuple[str, str, str]:
        """What makes it the same location in another campaign."""
        return self.spec.case, self.node, self.part

    @cached_property
    def label(self) -> str:
        return f"{self.node or fold(self.spec.nodes)} {self.part}".strip()


@dataclass(eq=False)
class Series:
    """One metric of one family of cases, under equal conditions, at each location that gave it."""

    suite: str
    benchmark: str  # for a set of runs, that of the runs
    family: str
    metric: str
    unit: str
    better: Better
    floor: float | None
    conditions: Conditions
    locations: list[Location] = field(default_factory=list)
    column: "array[float]" = field(default_factory=lambda: array("d"))
    role: Role = "result"
    # The standard error of each value, from its samples; 0 where it has none.
    errors: "array[float]" = field(default_factory=lambda: array("d"))
    # For a value that was measured again, by its index: every reading. The value is their median.
    readings: dict[int, tuple[float, ...]] = field(default_factory=dict)

    def indexes(self) -> list[int]:
        """Those of all its values. Series of one length share the integers, to save memory."""
        return list(_integers(len(self.column)))

    def is_repeated(self, index: int) -> bool:
        return len(self.readings.get(index, ())) >= READINGS

    def is_crowded(self, index: int) -> bool:
        """Whether it was read beside other groups, and no readings alone have replaced that."""
        return bool(self.locations[index].beside) and not self.is_repeated(index)

    def first_reading(self, index: int) -> float:
        return self.readings[index][0] if index in self.readings else self.column[index]

    def crowding(self, index: int) -> str:
        """For the end of a finding."""
        others = counted(self.locations[index].beside, "other group")
        return f" (measured beside {others}, and not alone)" if self.is_crowded(index) else ""

    def evidence(self, index: int) -> Evidence:
        location = self.locations[index]
        return Evidence(
            case=location.spec.folder,
            name=self.name,
            node=location.node,
            part=location.part,
            unit=self.unit,
            value=self.column[index],
            readings=self.readings.get(index, ()),
        )

    def holds(self, where: Mapping[str, str]) -> bool:
        """Whether it has these conditions or settings, as a user writes them."""
        return not where or holds(where, self.conditions, self.locations[0].variant)

    @property
    def family_label(self) -> str:
        """`family`, for people."""
        return self.locations[0].case_label if self.locations[0].variant else self.family

    @property
    def is_a_count(self) -> bool:
        """Errors are events and not noise, so a second reading cannot take one back."""
        return self.unit == "errors"

    @property
    def values(self) -> NDArray[np.float64]:
        return np.frombuffer(self.column)

    @property
    def sign(self) -> int:
        """1 if a higher value is better, and -1 if a lower one is."""
        return 1 if self.better == "higher" else -1

    @cached_property
    def median(self) -> float:
        return float(np.median(self.values))

    @property
    def worst(self) -> tuple[Location, float]:
        index = int(np.argmin(self.sign * self.values))
        return self.locations[index], self.column[index]

    @property
    def common_metric(self) -> str:
        """The metric without the name of a disk, which may differ from node to node."""
        is_of_a_disk = self.benchmark == "disk-benchmark"
        return re.sub(r".*_(?=(seq|rand)_)", "", self.metric) if is_of_a_disk else self.metric

    @property
    def name(self) -> str:
        """SuperBench's names for operator shapes run to 300 characters."""
        if self.metric.startswith("name_"):
            return str(self.conditions.get("shape", self.metric))
        if "category" in self.conditions:
            return f"{self.metric} ({self.conditions['category']})"
        if self.suite == "vectordb" and "processes" in self.conditions:
            point = (f"{key} {self.conditions[key]}" for key in _SEARCH if key in self.conditions)
            return f"{self.metric} ({', '.join(point)})"
        size = self.conditions.get("size_bytes") if self.suite == "mpi" else None
        return self.metric if size is None else f"{self.metric} at {size:,} bytes"


Matched = dict[Series, list[int]]  # for each, which of its locations count


@lru_cache(maxsize=16)
def _integers(count: int) -> tuple[int, ...]:
    return tuple(range(count))


def locations_of(matched: Matched) -> Counter[Location]:
    """How many of the measurements each location gave. Most series of a case share theirs."""
    found = Counter[Location]()
    for (locations, chosen), alike in groupby((x.locations, matched[x]) for x in matched):
        times = sum(1 for _ in alike)
        for index in chosen:
            found[locations[index]] += times
    return found


def is_like(name: str, pattern: str | None) -> bool:
    return pattern is None or fnmatchcase(name.lower(), pattern.lower())
