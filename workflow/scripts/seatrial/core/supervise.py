"""One try at a case: start its processes, keep their log, and record how it ended."""

import json
import platform
import shlex
import shutil
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TextIO

from seatrial import __version__
from seatrial.core.attempts import RUNNING, Attempt, append_attempt
from seatrial.core.benchmark import Benchmark, Job
from seatrial.core.document import digest
from seatrial.core.errors import SeatrialError, explain
from seatrial.core.files import naming, write_whole
from seatrial.core.fingerprint import TOOLS
from seatrial.core.handover import Handover
from seatrial.core.launch import launch_command, machine_lock
from seatrial.core.machine import package_versions
from seatrial.core.plan import LOG, SPEC, fingerprint_path, spec_digest
from seatrial.core.result import Provenance, Result, now

_GRACE_S = 10


def run_case(benchmark: Benchmark, job: Job, folder: Path) -> Result:
    """Leave the result in `folder`, or raise with the cause and leave none."""

    def say(line: str) -> None:
        print(f"{job.spec.folder}: {line}", file=sys.stderr, flush=True)

    with machine_lock(lambda: say("waiting for another Seatrial job on this machine")) as lock:
        scratch = folder / RUNNING
        attempt = _begin(job, folder)
        try:
            result = _measure(benchmark, job, folder, attempt.started, lock, say)
            set_aside(folder / benchmark.output)
            write_whole(folder / benchmark.output, result.text())
            ending = {"status": result.status, "cause": result.reason}
        except (SeatrialError, OSError) as error:
            ending = {"cause": explain(error)}
            raise
        except BaseException as error:
            interrupted = isinstance(error, KeyboardInterrupt)
            ending = {"cause": "It was interrupted." if interrupted else repr(error)}
            raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            append_attempt(folder, attempt.model_copy(update={"finished": now(), **ending}))
    return result


def set_aside(output: Path) -> Path | None:
    """Keep an earlier output that is about to be replaced. It may have taken days."""
    if not output.exists():
        return None
    kept = output.parent / "superseded" / f"{now():%Y%m%dT%H%M%S.%fZ}-{output.name}"
    kept.parent.mkdir(exist_ok=True)
    return output.rename(kept)


def _begin(job: Job, folder: Path) -> Attempt:
    """Leave word of this try, so that even one that is killed outright reaches the record."""
    word = folder / RUNNING / "attempt.json"
    if word.exists():
        append_attempt(folder, Attempt.model_validate_json(word.read_bytes()))
    shutil.rmtree(word.parent, ignore_errors=True)
    attempt = Attempt(
        started=now(),
        hosts=job.spec.nodes,
        spec=spec_digest(job.spec),
        status="failed",
        cause="It was killed, or its machine went down, before it could finish.",
    )
    write_whole(word, attempt.model_dump_json())
    return attempt


def _measure(
    benchmark: Benchmark,
    job: Job,
    folder: Path,
    started: datetime,
    lock: int,
    say: Callable[[str], None],
) -> Result:
    handover = Handover(folder.absolute() / RUNNING)
    fingerprints = {
        node: digest(json.loads(path.read_bytes()))
        for node in job.spec.nodes
        if (path := fingerprint_path(job.campaign_dir, node)).exists()
    }
    write_whole(handover.folder / SPEC, job.spec.text(), durable=False)
    command = launch_command(benchmark, job.spec, [str(handover.folder), str(job.campaign_dir)])
    with naming(folder / LOG), (folder / LOG).open("a", encoding="utf-8", buffering=1) as log:
        log.write(f"# {started:%Y-%m-%d %H:%M:%S} UTC: {shlex.join(command)}\n")
        status, last_words = _follow(command, lock, log, say)
    delivery = handover.delivery()
    cause = handover.cause()
    if status or cause or not delivery:
        how = f"signal {signal.Signals(-status).name}" if status < 0 else f"exit status {status}"
        raise SeatrialError(cause or f"The job ended with {how} and no result. {last_words}")
    provenance = Provenance(
        hosts=delivery.hosts,
        started=started,
        finished=now(),
        command=tuple(command),
        versions={"seatrial": __version__, "python": platform.python_version()}
        | package_versions("numpy", *TOOLS)
        | delivery.versions,
        fingerprints=fingerprints,
    )
    return Result(**dict(delivery.outcome), spec=job.spec, provenance=provenance)


def _follow(
    command: list[str], lock: int, log: TextIO, say: Callable[[str], None]
) -> tuple[int, str]:
    """Run the job to its end. Gives its exit status and its last lines."""
    last_lines: deque[str] = deque(maxlen=8)
    process = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        pass_fds=[lock],
    )
    try:
        for line in process.stdout or ():
            log.write(line)
            if words := line.strip("= \n"):  # the launcher draws a box around its messages
                say(line.rstrip())
                last_lines.append(words)
        return process.wait(), " ".join(last_lines)[-1000:]
    finally:
        process.terminate()  # The launcher passes this on to the ranks; it cannot pass on a kill.
        try:
            process.wait(_GRACE_S)
        except subprocess.TimeoutExpired:
            process.kill()
