"""Read a node's state through a child, since a hung driver or mount can block even an exit."""

import json
import os
import selectors
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from seatrial.core.check.options import Options
from seatrial.core.system.awake import AwakeClock
from seatrial.core.system.sysfs import storable

FORMAT = 1
Key = tuple[str, str]  # the kind of a reading, and the name of its part
# Without `site`, the child starts in a third of the time. It gets our folders as arguments.
_START = "import sys; sys.path += sys.argv[2:]; import seatrial.core.check.reader as x; x.main()"
_OF_GPUS = ("bus", "driver", "gpu")
_REAPING_S = 0.5
SECOND_WAIT_S = 60


@dataclass
class Answers:
    values: dict[Key, Any] = field(default_factory=dict)
    errors: dict[Key, str] = field(default_factory=dict)
    waiting: set[Key] = field(default_factory=lambda: {("reader", "")})


def read_state(options: Options) -> dict[str, Any]:
    """Ends within the limit of the check `hang`, and lists under "hung" what did not answer."""
    awake_s, limit_s = AwakeClock(longest_gap_s=2), options.limit("hang")
    request = {"mounts": options.mounts, "skip": options.skip, "with_driver": True}
    answers = _ask(request, awake_s, limit_s)
    if (crash := answers.errors.get(("reader", ""))) and awake_s() < limit_s / 2:
        # Only NVIDIA's library can crash the child, so the other parts can still be read.
        answers = _ask(request | {"with_driver": False}, awake_s, limit_s)
        answers.errors["driver", ""] = crash
    return assembled(answers)


def node_name() -> str:
    return storable(os.uname().nodename.split(".")[0])


def read_patiently(options: Options) -> dict[str, Any]:
    """For a campaign. Without persistence mode, a healthy driver may be slow to start its GPUs."""
    state = read_state(options)
    if "gpus" not in state["hung"] or "hang" in options.limits:
        return state
    return read_state(replace(options, limits=options.limits | {"hang": SECOND_WAIT_S}))


def first_hung(files: list[str], limit_s: float) -> str | None:
    """A file that this process would get stuck on. It need not exist."""
    answers = _ask({"files": files}, AwakeClock(longest_gap_s=2), limit_s)
    return next((path for path in files if ("file", storable(path)) in answers.waiting), None)


def _ask(request: dict[str, Any], awake_s: AwakeClock, limit_s: float) -> Answers:
    folders = [str(Path(__file__).parents[3])]
    if (pynvml := find_spec("pynvml")) and pynvml.origin:
        folders.append(os.path.dirname(pynvml.origin))
    command = [sys.executable, "-I", "-S", "-c", _START, json.dumps(request), *folders]
    # It gets none of our streams: a caller that reads them would wait for a stuck child.
    pipe, answers = subprocess.PIPE, Answers()
    child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, cwd="/")
    assert child.stdin
    assert child.stdout
    try:
        for line in _lines(child.stdout.fileno(), awake_s, limit_s):
            event, kind, name, content = json.loads(line)
            if event == "began":
                answers.waiting.add((kind, name))
                continue
            answers.waiting.discard((kind, name))
            (answers.values if event == "read" else answers.errors)[kind, name] = content
            if not answers.waiting:
                break
    except EOFError:
        answers.errors |= dict.fromkeys([*answers.waiting, ("reader", "")], "the reader crashed")
        answers.waiting.clear()
    finally:
        child.kill()
        child.stdin.close()
        child.stdout.close()
        (reaper := threading.Thread(target=child.wait, daemon=True)).start()
        reaper.join(_REAPING_S)
    return answers


def _lines(descriptor: int, awake_s: AwakeClock, limit_s: float) -> Iterator[bytes]:
    rest = b""
    with selectors.DefaultSelector() as selector:
        selector.register(descriptor, selectors.EVENT_READ)
        while (left_s := limit_s - awake_s()) > 0:
            if selector.select(min(left_s, 1)):
                if not (data := os.read(descriptor, 2**16)):
                    raise EOFError
                *lines, rest = (rest + data).split(b"\n")
                yield from lines


def assembled(answers: Answers) -> dict[str, Any]:
    values = answers.values

    def of(kind: str) -> dict[str, Any]:
        return {name: values[kind, name] for each, name in sorted(values) if each == kind}

    gpus = {x["bus_id"]: x | {"on_bus": True} for x in values.get(("bus", ""), [])}
    for bus_id, gpu in of("gpu").items():
        gpus[bus_id] = gpus.get(bus_id, {"bus_id": bus_id, "on_bus": False}) | gpu
    ports = [x | values.get(("port", x["name"]), {}) for x in values.get(("ports", ""), [])]
    hung = (
        "gpus" if kind in _OF_GPUS else name if kind == "mount" else kind
        for kind, name in answers.waiting
    )
    return {
        "format": FORMAT,
        "node": node_name(),
        "boot": values.get(("reader", "")),
        "uptime_s": round(time.monotonic(), 3),  # It is the clock of the kernel's log.
        "hung": sorted({*hung}),
        "unanswered": [list(key) for key in sorted(answers.waiting)],
        "failed": [[*key, error] for key, error in sorted(answers.errors.items())],
        "driver": values.get(("driver", ""), {}),
        "gpus": [gpus[x] | {"part": f"gpu{index}"} for index, x in enumerate(sorted(gpus))],
        "pcie": of("pcie"),
        "log": values.get(("log", "")),
        "ports": [port | {"part": port["name"]} for port in ports],
        "without_driver": values.get(("adapters", ""), []),
        "interfaces": values.get(("interfaces", ""), []),
        "memory": values.get(("memory", "")),
        "locked_bytes": values.get(("locked", "")),
        "mounts": [mount | {"part": path} for path, mount in of("mount").items()],
    }
