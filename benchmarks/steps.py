"""Seatrial's cases and other programs, as a benchmark starts them."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.site import Site
from seatrial.core.files import write_whole
from seatrial.core.plan import SPEC, Case
from seatrial.core.result import Result
from seatrial.core.system import pagecache

SEATRIAL = (sys.executable, "-m", "seatrial")


@dataclass(frozen=True)
class Bench:
    scratch: Path  # empty, on the disk that is measured
    rounds: int  # of the slowest pairs; quicker ones make a multiple
    peers: Path  # holds the environments `dlio` and `imb`

    @contextmanager
    def in_memory(self) -> Iterator["Bench"]:
        """On tmpfs, storage costs nothing, so a program's own cost shows."""
        with tempfile.TemporaryDirectory(prefix="bench-", dir="/dev/shm") as scratch:
            yield replace(self, scratch=Path(scratch))

    def cases(self, campaign: dict[str, Any], *benchmarks: str) -> list[Case]:
        """Of these benchmarks, or of all."""
        if "storage" in campaign:
            campaign = campaign | {"storage": {"data_dir": str(self.scratch)} | campaign["storage"]}
        cases = Site(parse_campaign(campaign), on_slurm=False).cases({})
        return [case for case in cases if not benchmarks or case.spec.benchmark in benchmarks]

    def folder_of(self, case: Case) -> Path:
        return self.scratch / "results" / case.spec.folder

    def command_for(self, case: Case) -> list[object]:
        """What the case's rule would run."""
        write_whole((folder := self.folder_of(case)) / SPEC, case.spec.text())
        return [*SEATRIAL, "measure", folder, "--out", folder]

    def run(self, campaign: dict[str, Any], *benchmarks: str) -> Result:
        """Gives the last case's result."""
        for case in self.cases(campaign, *benchmarks):
            output(*self.command_for(case))
        return Result.load(self.folder_of(case) / case.output)


def output(*command: object) -> str:
    done = subprocess.run([*map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def evict(paths: Iterable[Path]) -> None:
    for path in paths:
        with path.open("rb") as file:
            pagecache.evict(file.fileno())


def clear(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os.sync()


def evicted(result: Result, metric: str) -> float:
    if (cache := result.one(metric).conditions["cache"]) != "evicted":
        sys.exit(f"The cache was '{cache}', not evicted: is the folder on a disk?")
    return result.one(metric).value
