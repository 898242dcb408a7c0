"""Whether a campaign wrote some data, and so may remove it.

Data names its writer by the path of that campaign's results, since names repeat. Results in turn
show the paths at which they were measured. A campaign that is no longer at such a path has moved,
and keeps its data. If one still is, these results are a copy.
"""

import os
import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path

from seatrial.core.attempts import ATTEMPTS, read_attempts
from seatrial.core.document import DamagedFileError
from seatrial.core.plan import PLAN, RESULT, SPEC, SUPERSEDED, inventory_folder
from seatrial.core.result import Result
from seatrial.core.spec import Spec

_RANK = "seatrial.cli.rank"
_CLOCK_SKEW_S = 60


def writer_name(campaign_dir: Path) -> str:
    return os.path.abspath(campaign_dir)


def outputs_of(case: Path, output: str) -> list[Result]:
    """The superseded ones too. Data outlives them."""
    paths, outputs = [*case.glob(f"{SUPERSEDED}/*-{output}"), *case.glob(output)], []
    for path in paths:
        with suppress(DamagedFileError):
            outputs.append(Result.load(path))
    return outputs


def _home_of(result: Result) -> Path | None:
    """Where the campaign's results were at the time: the last argument of its ranks."""
    words = list(result.provenance.command)
    if words and _RANK not in words and _RANK in words[-1]:  # ssh takes them as one word.
        words = shlex.split(words[-1])
    return Path(words[-1]) if _RANK in words else None


def _is_gone(home: Path) -> bool:
    try:
        (home / PLAN).stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _working_folder(home: Path) -> Path:
    return home.parent.parent


@dataclass(frozen=True)
class _Turn:
    """One attempt at a case that writes data."""

    started: float
    finished: float
    home: Path


@dataclass(frozen=True)
class Author:
    """A campaign, as the writer of one kind of data."""

    folder: Path  # of its results
    name: str
    cases: tuple[Path, ...]  # the folders of the cases that write such data
    output: str
    has_written: Callable[[Result], bool] = lambda _: True

    @cached_property
    def outputs(self) -> dict[Path, list[Result]]:
        return {case: outputs_of(case, self.output) for case in self.cases}

    @property
    def specs(self) -> list[Spec]:
        """All that its cases ever had, as far as they are kept."""
        planned = [Spec.load(x / SPEC) for x in self.cases if (x / SPEC).exists()]
        return planned + [x.spec for outputs in self.outputs.values() for x in outputs]

    def places(self, named: Iterable[Path]) -> dict[Path, "Place"]:
        """Where its data may be: in the folders that it named, or where those went with it."""
        working = _working_folder(self._here)
        others = {x for x in self._homes if _real(x) != _real(self._here) and not _is_gone(x)}
        own = {self._here, _real(self._here), *self._homes} - others
        originals: dict[Path, set[Path]] = {}
        for path in named:
            moves = {
                home: working / path.relative_to(_working_folder(home))
                for home in self._homes
                if path.is_relative_to(_working_folder(home)) and not self._is_within(path, home)
            }
            if not moves or path.exists():
                originals.setdefault(path, set())
            for home, new in moves.items():
                originals.setdefault(new, set()).update([home] if _real(new) != _real(path) else [])
        places: dict[Path, Place] = {}
        for path, homes in sorted(originals.items()):
            if _real(path) not in map(_real, places):
                places[path] = Place(self, path, frozenset(own), frozenset(homes))
        return places

    def _is_within(self, path: Path, home: Path) -> bool:
        """Whether the path is in today's working folder, which may lie inside the old one."""
        working = _working_folder(self._here)
        return path.is_relative_to(working) and working.is_relative_to(_working_folder(home))

    def home_at(self, moment: float) -> Path | None:
        """Where the results were, if one of the cases was writing at that moment."""
        near = (
            x
            for x in self._turns
            if x.started - _CLOCK_SKEW_S <= moment <= x.finished + _CLOCK_SKEW_S
        )
        return next((x.home for x in sorted(near, key=lambda x: -x.started)), None)

    @cached_property
    def _here(self) -> Path:
        return Path(writer_name(self.folder))

    @cached_property
    def first_home(self) -> Path:
        """Of an inventory, which comes before any data, and so also before unfinished data."""
        for case in islice(self.folder.glob(inventory_folder("*")), 3):
            for home in filter(None, map(_home_of, outputs_of(case, RESULT))):
                return home
        return self._here

    @cached_property
    def _homes(self) -> set[Path]:
        outputs = (x for outputs in self.outputs.values() for x in outputs)
        return {self.first_home, *filter(None, map(_home_of, outputs))}

    @cached_property
    def _turns(self) -> list[_Turn]:
        turns = []
        for case, outputs in self.outputs.items():
            for output in filter(self.has_written, outputs):
                times = output.provenance.started, output.provenance.finished
                home = _home_of(output) or self.first_home
                turns.append(_Turn(times[0].timestamp(), times[1].timestamp(), home))
            kept = {x.provenance.started for x in outputs}
            attempts = read_attempts(case)
            for attempt, following in zip_longest(attempts, attempts[1:]):
                if attempt.started not in kept:
                    # One that was killed had ended by the time that the next began, or was logged.
                    ended = attempt.finished or (following and following.started)
                    finished = ended.timestamp() if ended else (case / ATTEMPTS).stat().st_mtime
                    turns.append(_Turn(attempt.started.timestamp(), finished, self.first_home))
        return turns


@dataclass(frozen=True)
class Place:
    """A folder that may hold a campaign's data."""

    author: Author
    path: Path
    homes: frozenset[Path]  # The campaign answers for what was written here from any of these.
    originals: frozenset[Path]  # And from these, for as much as was copied into its working folder.

    def is_own(
        self, names_writer: Callable[[str], bool], file: Path, folders: Iterable[Path] = ()
    ) -> bool:
        """`names_writer` tells whether the file's record of its writer is a given text.

        `folders` hold the further data that the file stands for.
        """
        working = _real(_working_folder(Path(writer_name(self.author.folder))))
        # A copied symbolic link still leads to the original's data.
        is_inside = all(_real(x).is_relative_to(working) for x in (file, *folders))
        homes = self.homes | self.originals if is_inside else self.homes
        if any(names_writer(str(home)) for home in homes):
            return True
        # The first release recorded only a name, so the file's time has to bear that out. A copy
        # keeps no times, but no other campaign of that name has the same working folder.
        if not names_writer(self.author.name):
            return False
        home = self.author.home_at(file.stat().st_mtime)
        return (home or (self.author.first_home if is_inside else None)) in homes
