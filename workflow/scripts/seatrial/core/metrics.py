"""The metrics that a case can give, declared so that criteria are checked before it runs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from seatrial.core.result import Better
from seatrial.core.spec import Spec

_NUMBER = "<n>"


@dataclass(frozen=True)
class Metric:
    name: str  # In a name that depends on the hardware, `<n>` is a number and `*` any text.
    unit: str
    better: Better
    when: str = ""  # if the case does not always give it: when it does, as in "on a CPU"
    is_sensor: bool = False  # No wildcard matches it.

    def can_match(self, glob: str) -> bool:
        """Whether the glob matches any of the names that this stands for."""
        own, glob = self.name.lower(), glob.lower()
        if self.is_sensor:
            return own == glob
        if "*" not in own and _NUMBER not in own:
            return fnmatchcase(own, glob)
        return _overlap(own, glob)

    def must_match(self, glob: str) -> bool:
        """Whether the case gives a measurement that the glob matches, on any hardware."""
        name = self.name.lower()
        return not self.when and "*" not in name and fnmatchcase(name, glob.lower())


def is_glob(name: str) -> bool:
    return bool({*"*?["} & {*name})


def matching(metrics: Iterable[Metric], glob: str) -> list[Metric]:
    """Of one case's metrics. A plain name is that of the first which can have it."""
    found = [metric for metric in metrics if metric.can_match(glob)]
    return found if is_glob(glob) else found[:1]


def no_metrics(spec: Spec) -> Iterable[Metric]:
    """For a suite that only checks, or collects facts."""
    return ()


def _overlap(pattern: str, glob: str) -> bool:
    """Whether some name matches both. This walks through the two, a character at a time."""
    ours = re.findall(f"{_NUMBER}|.", pattern, re.DOTALL)
    theirs = re.findall(r"\[!?+.[^]]*]|.", glob, re.DOTALL)
    seen, waiting = set(), [(0, 0)]
    while waiting:
        if (position := waiting.pop()) in seen:
            continue
        seen.add(position)
        i, j = position
        our, their = "".join(ours[i : i + 1]), "".join(theirs[j : j + 1])
        if our == "*":
            waiting.append((i + 1, j))
        if their == "*":
            waiting.append((i, j + 1))
        characters = "0123456789" if our == _NUMBER else our
        if our and their and (our == "*" or any(fnmatchcase(x, their) for x in characters)):
            after = j if their == "*" else j + 1
            waiting.append((i + 1, after))
            if our in ("*", _NUMBER):
                waiting.append((i, after))
    return (len(ours), len(theirs)) in seen
