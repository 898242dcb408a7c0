"""fio, given the same files, concurrency, read size and syncing as Seatrial."""

import json
import os
import shutil
import subprocess
from pathlib import Path


def _rate(direction: str, options: list[str]) -> float:
    """Bytes a second: all the jobs' bytes over the slowest job's time."""
    command = ["fio", "--output-format=json", f"--rw={direction}", "--ioengine=psync"]
    command += ["--file_service_type=sequential", "--openfiles=1", *options]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    jobs = [job[direction] for job in json.loads(output[output.index("{") :])["jobs"]]
    return float(sum(job["io_bytes"] for job in jobs) / max(job["runtime"] for job in jobs) * 1e3)


def _escaped(folder: Path) -> str:
    return str(folder).replace(":", r"\:")


def write_rate(scratch: Path, files: int, size_bytes: int, jobs: int) -> float:
    """New files, each synced before it is closed."""
    scratch.mkdir()
    options = [f"--directory={_escaped(scratch)}", f"--filesize={size_bytes // files}", "--bs=1M"]
    options += ["--fsync_on_close=1", "--create_on_open=1", "--fallocate=none"]
    for job in range(jobs):
        options += [f"--name=job{job}", f"--nrfiles={len(range(job, files, jobs))}"]
    try:
        return _rate("write", options)
    finally:
        shutil.rmtree(scratch)
        os.sync()


def read_rate(scratch: Path, paths: list[Path], jobs: int, block_bytes: int, direct: bool) -> float:
    """The very files that Seatrial reads, dealt to the jobs by hard links."""
    options = ["--readonly", f"--bs={block_bytes}", f"--direct={int(direct)}"]
    for job in range(jobs):
        folder = scratch / str(job)
        folder.mkdir(parents=True)
        for path in paths[job::jobs]:
            (folder / path.name).hardlink_to(path)
        options += [f"--name=job{job}", f"--opendir={folder}"]
    try:
        return _rate("read", options)
    finally:
        shutil.rmtree(scratch)
