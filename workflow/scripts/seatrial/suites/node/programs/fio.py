"""disk-benchmark: fio's sequential and random reads and writes, on a file or a named device."""

import errno
import json
import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from seatrial.core.benchmark import Job
from seatrial.core.errors import SeatrialError
from seatrial.core.result import Outcome
from seatrial.core.system import machine
from seatrial.core.system.free_space import shortage
from seatrial.suites.node.recorder import Recorder, outcome_of
from seatrial.suites.node.specs import Disk

_PATTERNS = {"seq": ["--bs=128k", "--numjobs=1"], "rand": ["--bs=4k", "--numjobs=4"]}
_JOBS = {
    "seq_read": "read",
    "seq_write": "write",
    "seq_readwrite": "rw",
    "rand_read": "randread",
    "rand_write": "randwrite",
    "rand_readwrite": "randrw",
}
_SHARED = (
    *("--output-format=json", "--ioengine=libaio", "--direct=1", "--iodepth=64", "--thread=1"),
    *("--allow_file_create=0", "--fallocate=none", "--group_reporting=1"),
)
_TIMED = ("--time_based=1", "--norandommap=1", "--lat_percentiles=1", "--rwmixread=80")
_PERCENTILES = (95.0, 99.0, 99.9)


class _NotADiskError(SeatrialError):
    pass


def measure(job: Job) -> Outcome:
    disk = job.spec.settings_as(Disk)
    if not shutil.which("fio"):
        return Outcome.not_run(f"fio is not installed on {job.node}.")
    recorder = Recorder(job.node, disk.device or disk.folder, {"seconds": disk.seconds})
    try:
        with (device if disk.device else _scratch_file)(disk, recorder) as (name, target):
            for job_name, access in _JOBS.items():
                if disk.device and not disk.erases and "write" in job_name:
                    recorder.skip("writes", f"node.disk.erase does not confirm {disk.device}.")
                    continue
                times = [f"--runtime={disk.seconds * 1e3:.0f}ms"]
                times += [f"--ramp_time={disk.seconds / 6 * 1e3:.0f}ms"]
                pattern = _PATTERNS[job_name.split("_")[0]]
                report = _fio(job_name, *target, *_TIMED, *times, *pattern, f"--rw={access}")
                record(report, name, recorder)
    except _NotADiskError as error:
        return Outcome.not_run(str(error))
    return outcome_of([recorder])


def _fio(name: str, *options: str) -> str:
    command = ["fio", *_SHARED, *options, f"--name={name}"]
    done = subprocess.run(command, capture_output=True, errors="replace")
    if done.returncode:
        message = done.stderr.strip() or done.stdout.partition("{")[0].strip()
        raise SeatrialError(f"fio's {name} failed: {message[-400:]}")
    return done.stdout


def _by_descriptor(descriptor: int) -> str:
    """Name the file by its descriptor, because fio would split a path at each colon."""
    return f"--filename=/proc/{os.getpid()}/fd/{descriptor}"


@contextmanager
def _scratch_file(disk: Disk, recorder: Recorder) -> Iterator[tuple[str, list[str]]]:
    """The file is unlinked from the start, so it is gone however the case ends."""
    if not Path(disk.folder).is_dir():
        raise SeatrialError(f"{disk.folder} is no folder on {recorder.node}. Set node.disk.folder.")
    found = machine.file_system(Path(disk.folder))
    not_a_disk = _NotADiskError(
        f"{disk.folder} is on {found['type']}, so memory would be measured. Set node.disk.folder."
    )
    if found["type"] in ("tmpfs", "ramfs"):
        raise not_a_disk
    if lack := shortage(Path(disk.folder), 1, round(1.1 * disk.size_bytes)):
        raise SeatrialError(f"Not enough space in {disk.folder}: {lack}. Lower node.disk.size.")
    recorder.conditions |= {"file_system": found["type"], "size_bytes": disk.size_bytes}
    with tempfile.TemporaryFile(prefix=".seatrial-", dir=disk.folder) as file:
        try:
            os.close(os.open(f"/proc/self/fd/{file.fileno()}", os.O_RDWR | os.O_DIRECT))
        except OSError as error:
            raise not_a_disk if error.errno == errno.EINVAL else error from None
        file.truncate(disk.size_bytes)
        yield Path(found["source"]).name or found["type"], _filled(file.fileno(), disk, recorder)


def _filled(descriptor: int, disk: Disk, recorder: Recorder) -> list[str]:
    """Write every block first: reading a hole or an unwritten block would not touch the flash."""
    target = [_by_descriptor(descriptor), f"--size={disk.size_bytes}"]
    filling = _fio("fill", *target, "--rw=write", "--bs=1m", "--end_fsync=1")
    written = _jobs(filling)[0]["write"]["io_bytes"]
    recorder.require(written == disk.size_bytes, "what is read is filled", f"{written:,} bytes")
    return target


@contextmanager
def device(disk: Disk, recorder: Recorder) -> Iterator[tuple[str, list[str]]]:
    """An exclusive open fails while the device or a part of it is mounted, swap, RAID or LVM.

    Holding it open also keeps the device from being mounted meanwhile.
    """
    path = str(disk.device)
    if not stat.S_ISBLK(os.stat(path).st_mode):
        raise SeatrialError(f"{path} is no block device on {recorder.node}.")
    try:
        descriptor = os.open(path, os.O_RDONLY | (os.O_EXCL if disk.erases else 0))
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        raise SeatrialError(
            f"{path} is mounted or in use on {recorder.node}; it was not written."
        ) from None
    try:
        if disk.erases:
            _require_blank(path, recorder.node)
            recorder.conditions["size_bytes"] = disk.size_bytes
            yield Path(path).name, _filled(descriptor, disk, recorder)
        else:
            recorder.conditions["blocks"] = "as found"
            recorder.warnings.append(
                f"{path} is read as it is. A new or trimmed SSD answers without reading its "
                "flash, and so seems faster than it is."
            )
            yield Path(path).name, [_by_descriptor(descriptor), "--readonly"]
    finally:
        os.close(descriptor)


def _require_blank(path: str, node: str) -> None:
    """The same name can be a different disk on each node, or one that another node has mounted."""
    probe = subprocess.run(["blkid", "--probe", path], capture_output=True, errors="replace")
    if probe.returncode != 2 or probe.stderr:  # blkid exits with 2 if it finds nothing.
        raise SeatrialError(
            f"{path} on {node} is not blank, and was not written: "
            f"{(probe.stdout + probe.stderr).strip()}. If it may be erased, run wipefs on it."
        )


def _jobs(report: str) -> list[dict[str, Any]]:
    """fio may put notes before its JSON."""
    return list(json.loads(report[report.index("{") :])["jobs"])


def record(report: str, disk: str, recorder: Recorder) -> None:
    for job in _jobs(report):
        moved = {x: job[x] for x in ("read", "write") if job[x]["io_bytes"]}
        evidence = f"error {job['error']}, {sum(x['io_bytes'] for x in moved.values()):,} bytes"
        recorder.require(bool(moved) and not job["error"], f"{job['jobname']} moved data", evidence)
        for direction, stats in moved.items():
            stem = f"{disk}_{job['jobname']}_{direction}"
            recorder.add(f"{stem}_bw", stats["bw_bytes"] / 1e6, "MB/s", "higher")
            recorder.add(f"{stem}_iops", stats["iops"], "IOPS", "higher")
            for percent in _PERCENTILES:
                latency_ns = stats["lat_ns"]["percentile"][f"{percent:.6f}"]
                recorder.add(f"{stem}_lat_ns_{percent}", latency_ns, "ns", "lower", role="detail")
