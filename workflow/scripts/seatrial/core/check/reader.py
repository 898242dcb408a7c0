"""The child that reads. Each part has a thread, so that one that hangs holds up no other."""

import json
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from seatrial.core.check import amd, host, kernel_log, pcie, rdma
from seatrial.core.system import ports, sysfs

_speaking = threading.Lock()
_channel = -1


def main() -> None:
    global _channel
    _channel = os.dup(1)
    os.dup2(2, 1)  # A library that prints must not garble our messages.
    _start("reader", "", _everything, json.loads(sys.argv[1]))
    os.read(0, 1)  # It returns when the parent has gone.
    os._exit(0)


def _say(*message: Any) -> None:
    data = json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"
    with _speaking:
        while data:
            data = data[os.write(_channel, data) :]


def _start(kind: str, name: str, read: Callable[..., Any], *arguments: Any) -> None:
    def run() -> None:
        try:
            _say("read", kind, name, read(*arguments))
        except Exception as error:  # The parent reports it, and judges the other parts.
            _say("failed", kind, name, f"{type(error).__name__}: {error}")

    _say("began", kind, name, None)
    threading.Thread(target=run, daemon=True).start()


def _everything(request: dict[str, Any]) -> str | None:
    """Returns what tells one boot from the next."""
    if "files" in request:
        for path in request["files"]:
            _start("file", path, lambda x: (os.statvfs(os.path.dirname(x)), os.stat(x)), path)
        return None
    _start("bus", "", _gpus, request["with_driver"])
    _start("ports", "", _ports)
    _start("interfaces", "", ports.interfaces)
    _start("memory", "", host.memory_controllers)
    _start("locked", "", host.lockable_bytes)
    for path in host.paths_to_probe(request["mounts"], request["skip"]):
        _start("mount", path, host.mount, path)
    return sysfs.text(Path("/proc/sys/kernel/random/boot_id"))


def _gpus(with_driver: bool) -> list[dict[str, Any]]:
    gpus = [pcie.identity(bus_id) for bus_id in sysfs.gpu_bus_ids()]
    for gpu in gpus:
        _start("pcie", gpu["bus_id"], pcie.read, gpu["bus_id"])
        if gpu["pci_id"].startswith("1002:") and gpu["kernel_driver"] != pcie.PASSED_ON:
            _start("gpu", gpu["bus_id"], amd.read, gpu["bus_id"])
    ours = [x for x in gpus if x["pci_id"].startswith("10de:")]
    if with_driver and (ours or sysfs.nvidia_is_loaded()):
        _start("driver", "", _nvidia, ours)
    if gpus or sysfs.nvidia_is_loaded():
        _start("log", "", kernel_log.read)
    return gpus


def _nvidia(on_bus: list[dict[str, Any]]) -> dict[str, Any]:
    from seatrial.core.check import nvidia  # Loading pynvml would double the time of a CPU node.

    driver = nvidia.start()
    if "problem" not in driver:
        passed_on = {x["bus_id"] for x in on_bus if x["kernel_driver"] == pcie.PASSED_ON}
        for bus_id in nvidia.bus_ids({x["bus_id"] for x in on_bus} - passed_on):
            _start("gpu", bus_id, nvidia.read, bus_id)
    return driver


def _ports() -> list[dict[str, Any]]:
    found = ports.rdma_ports()
    if found:
        _start("adapters", "", pcie.without_driver)
    for port in found:
        _start("port", port["name"], rdma.read, port["name"])
    for bus_id in {port["bus_id"] for port in found if port["bus_id"]}:
        _start("pcie", bus_id, pcie.read, bus_id)
    return found
