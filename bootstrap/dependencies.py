"""Follows requirements through the metadata of installed packages or of wheels.

It borrows pip's parser, so import it only once an `Environment` has made pip importable.
"""

import importlib.metadata
from collections.abc import Iterable, Mapping
from pathlib import Path

from pip._vendor.packaging.requirements import Requirement
from pip._vendor.packaging.utils import canonicalize_name


class Packages:
    def __init__(self, *places: Path) -> None:
        """Each place is a wheel or a site-packages folder."""
        found = importlib.metadata.distributions(path=list(map(str, places)))
        self._by_name = {str(canonicalize_name(x.name)): x for x in found if x.name}

    @property
    def names(self) -> set[str]:
        return set(self._by_name)

    def version(self, name: str) -> str | None:
        return self._by_name[name].version if name in self._by_name else None

    def follow(
        self, requirements: Iterable[str], markers: Mapping[str, str] = {}
    ) -> tuple[set[str], set[str]]:
        """The packages that these lead to, and the requirements on the way that none meets."""
        reached: set[tuple[str, str]] = set()
        unmet = set()
        waiting = [(line, "") for line in requirements]
        while waiting:
            line, extra = waiting.pop()
            wanted = Requirement(line)
            if wanted.marker and not wanted.marker.evaluate({**markers, "extra": extra}):
                continue
            name, wanted.marker = str(canonicalize_name(wanted.name)), None
            package = self._by_name.get(name)
            if not package or not wanted.specifier.contains(package.version, prereleases=True):
                unmet.add(str(wanted))
            # Seatrial's own requirements depend on the choice, so the caller lists them.
            if package and name != "seatrial":
                for key in {(name, x) for x in ("", *wanted.extras)} - reached:
                    reached.add(key)
                    waiting += [(x, key[1]) for x in package.requires or ()]
        return {name for name, _ in reached}, unmet
