"""The process that loads a runtime: `python -m seatrial.suites.inference.worker FOLDER PARENT`.

A crash then ends only one device's runs, and the peak memory is that of the runtime alone.
"""

import importlib
import os
import re
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

import psutil

from seatrial.core.config.units import KIB
from seatrial.core.document import Record
from seatrial.core.errors import SeatrialError
from seatrial.core.files import write_whole
from seatrial.core.system import sysfs
from seatrial.suites.inference.providers.interface import Device, Loaded, Request
from seatrial.suites.inference.providers.table import provider_named
from seatrial.suites.inference.task import Prompt, Run, Task

QUERY, REPLY = "query.json", "reply.json"


class Query(Record):
    task: Task
    request: Request | None = None  # None asks for the devices
    prompts: tuple[Prompt, ...] = ()


class Answer(Record):
    runs: tuple[Run, ...] = ()  # the warm-up first
    error: str = ""


class Reply(Record):
    error: str = ""
    devices: tuple[Device, ...] = ()
    answers: tuple[Answer, ...] = ()
    version: str = ""
    precision: str = ""
    load_s: float = 0
    peak_bytes: int | None = None
    peak_device_bytes: int | None = None


def _serve(query: Query) -> Reply:
    module = importlib.import_module(provider_named(query.task.provider).module)
    if not query.request:
        return Reply(devices=module.devices(query.task.options))
    if hasattr(module, "prepare"):
        module.prepare(query.request)
    start = time.perf_counter()
    with module.load(query.request) as loaded:
        load_s = time.perf_counter() - start
        answers = tuple(_answer(loaded, prompt, query.task) for prompt in query.prompts)
        return Reply(
            answers=answers,
            version=loaded.version,
            precision=loaded.precision,
            load_s=load_s,
            peak_bytes=_peak_bytes(loaded.pid),
            peak_device_bytes=loaded.peak_device_bytes and loaded.peak_device_bytes(),
        )


def _answer(loaded: Loaded, prompt: Prompt, task: Task) -> Answer:
    if prompt.error:
        return Answer(error=f"{prompt.name} {prompt.error}.")
    runs = []
    try:
        for _ in range(task.warm_up + task.iterations):
            time.sleep(task.delay_s)
            start = time.perf_counter()
            runs.append(run := loaded.generate(prompt.tokens, prompt.search))
            _check(run, prompt, time.perf_counter() - start)
    except Exception as error:
        cause = f"{prompt.name} failed: {_cause(error)}"
        if task.skips_failed:
            return Answer(error=cause)
        raise SeatrialError(cause) from None
    print(f"{prompt.name} is done: {len(prompt.tokens):,} in, {len(run.tokens):,} out", flush=True)
    return Answer(runs=tuple(runs))


def _check(run: Run, prompt: Prompt, elapsed_s: float) -> None:
    most, count = prompt.search.new_tokens, len(run.tokens)
    if not (1 if prompt.search.stop_tokens else most) <= count <= most or min(run.tokens) < 0:
        raise SeatrialError(f"it gave {count:,} tokens, where {most:,} were asked for.")
    # A server's clock is not this one, and may tick more coarsely.
    if not 0 < run.first_token_s <= run.last_token_s <= elapsed_s + 0.02:
        raise SeatrialError(f"it reports {run.last_token_s:.3f} s for a {elapsed_s:.3f} s call.")


def _peak_bytes(pid: int) -> int | None:
    """getrusage would include the parent's peak. macOS reports only what is resident now."""
    if sys.platform == "linux":
        peak = re.search(r"VmHWM:\s*(\d+)", sysfs.text(Path(f"/proc/{pid}/status")) or "")
        return int(peak[1]) * KIB if peak else None
    memory = psutil.Process(pid).memory_info()
    return int(getattr(memory, "peak_wset", memory.rss))


def _cause(error: Exception) -> str:
    if not isinstance(error, SeatrialError | OSError | RuntimeError | ValueError):
        traceback.print_exc()
    text = " ".join(str(error).split())[:600].encode(errors="replace").decode()
    return text if isinstance(error, SeatrialError) else f"{type(error).__name__}: {text}"


def _exit_with_children(*_: object) -> None:
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    os._exit(1)


def _watch(parent: psutil.Process) -> None:
    """Only Linux signals a parent's death, and no signal handler runs during a native call."""
    with suppress(psutil.NoSuchProcess):
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    _exit_with_children()


def main(folder: str, parent: str) -> None:
    signal.signal(signal.SIGTERM, _exit_with_children)
    threading.Thread(target=_watch, args=[psutil.Process(int(parent))], daemon=True).start()
    try:
        reply = _serve(Query.model_validate_json(Path(folder, QUERY).read_bytes()))
    except Exception as error:
        reply = Reply(error=_cause(error))
    write_whole(Path(folder, REPLY), reply.json_line(), durable=False)
    sys.stdout.flush()
    os._exit(0)  # Some runtimes crash or hang as the interpreter shuts down.


if __name__ == "__main__":
    main(*sys.argv[1:])
