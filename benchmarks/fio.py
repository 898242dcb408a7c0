"""fio, given the same files, concurrency, size of a call and syncing as Seatrial."""

import json
import mmap
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.steps import output
from benchmarks.table import NO_TARGET, Row, Target
from seatrial.core.config.units import MIB


@dataclass(frozen=True)
class Speed:
    bytes_per_second: float
    cpu_s_per_gb: float


def _speed(direction: str, options: list[str], size_bytes: int = 0) -> Speed:
    """All the jobs' bytes over the slowest job's time."""
    command = ["fio", "--output-format=json", f"--rw={direction}", "--ioengine=psync"]
    command += ["--file_service_type=sequential", "--openfiles=1", *options]
    said = output(*command)
    jobs = json.loads(said[said.index("{") :])["jobs"]
    size_bytes = size_bytes or sum(job[direction]["io_bytes"] for job in jobs)
    longest_s = max(job[direction]["runtime"] for job in jobs) / 1e3
    cpu_s = sum((job["usr_cpu"] + job["sys_cpu"]) / 100 * job["job_runtime"] / 1e3 for job in jobs)
    return Speed(size_bytes / longest_s, cpu_s / size_bytes * 1e9)


def _escaped(folder: Path) -> str:
    return str(folder).replace(":", r"\:")


def write(
    scratch: Path, files: int, size_bytes: int, jobs: int, call_bytes: int, *, fresh: bool
) -> Speed:
    """New files, each synced before it is closed. Unless `fresh`, every call has the same bytes."""
    scratch.mkdir()
    # fio drops a file's last partial block, so the blocks have to fit.
    blocks = -(-size_bytes // files // call_bytes)
    block_bytes = size_bytes // files // blocks // mmap.PAGESIZE * mmap.PAGESIZE
    options = [f"--directory={_escaped(scratch)}", f"--filesize={blocks * block_bytes}"]
    options += [f"--bs={block_bytes}", *(["--refill_buffers"] if fresh else [])]
    options += ["--fsync_on_close=1", "--create_on_open=1", "--fallocate=none"]
    for job in range(jobs):
        options += [f"--name=job{job}", f"--nrfiles={len(range(job, files, jobs))}"]
    try:
        return _speed("write", options)
    finally:
        shutil.rmtree(scratch)


def read_rate(
    scratch: Path, paths: list[Path], jobs: int, call_bytes: int, *, direct: bool, hint: bool
) -> float:
    """The very files that Seatrial reads, dealt to the jobs by hard links.

    With `hint`, fio's default, it tells the kernel that it reads in order. That doubles readahead.
    """
    options = ["--readonly", f"--bs={call_bytes}", f"--direct={int(direct)}"]
    options += [f"--fadvise_hint={int(hint)}"]
    for job in range(jobs):
        folder = scratch / str(job)
        folder.mkdir(parents=True)
        for path in paths[job::jobs]:
            (folder / path.name).hardlink_to(path)
        options += [f"--name=job{job}", f"--opendir={folder}"]
    # fio skips a file's last partial block. Readahead fetches a small one all the same.
    is_fetched = not direct and call_bytes <= MIB
    size_bytes = sum(path.stat().st_size for path in paths) if is_fetched else 0
    try:
        return _speed("read", options, size_bytes).bytes_per_second
    finally:
        shutil.rmtree(scratch)


def rate_row(work: str, peer: str, target: Target, pairs: list[tuple[Speed, Speed]]) -> Row:
    rates = [(ours.bytes_per_second, theirs.bytes_per_second) for ours, theirs in pairs]
    return Row(work, peer, "B/s", target, rates)


def tmpfs_rows(work: str, target: Target, pairs: list[tuple[Speed, Speed]]) -> Iterator[Row]:
    peer, costs = "fio, fresh bytes", [(a.cpu_s_per_gb, b.cpu_s_per_gb) for a, b in pairs]
    yield rate_row(f"{work}, on tmpfs", peer, target, pairs)
    yield Row(f"{work}, on tmpfs: CPU", peer, "s/GB", NO_TARGET, costs)
