"""The GPUs of this machine, as the PCI bus and the driver see them, without torch."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import pynvml

from seatrial.core.system import nvml, sysfs

Maker = Literal["NVIDIA", "AMD"]
# A virtual machine, and a GPU without its driver, have no `product_name`.
_INSTINCTS = {
    "MI100": ("0x738c", "0x738e"),
    "MI210": ("0x740f",),
    "MI250X": ("0x7408",),
    "MI250X / MI250": ("0x740c",),
    "MI300A": ("0x74a0",),
    "MI300X": ("0x74a1", "0x74a9", "0x74b5", "0x74bd"),
    "MI308X": ("0x74a2", "0x74a8", "0x74b6"),
    "MI325X": ("0x74a5", "0x74b9"),
    "MI350X": ("0x75a0", "0x75b0"),
    "MI355X": ("0x75a3", "0x75b3"),
}


def maker_of(gpu: Mapping[str, Any]) -> Maker:
    """Some of NVIDIA's names lack the maker, as `Tesla V100` does. Every AMD name here has it."""
    return "AMD" if gpu["model"].startswith("AMD") else "NVIDIA"


def amd_model(device_id: str, product_name: str) -> str:
    """The same with and without `product_name`, so that a fingerprint does not depend on it.

    That file names the board, as `AMD Instinct MI300X OAM`, and on some boards no model at all.
    """
    named = re.search(r"\bMI\d{2,3}[AX]?", product_name.upper())
    known = next((name for name, ids in _INSTINCTS.items() if device_id in ids), "")
    if model := named[0] if named else known:
        return f"AMD Instinct {model}"
    return f"AMD {product_name.removeprefix('AMD').strip() or f'device {device_id}'}"


def _text(bus_id: str, name: str) -> str:
    return (sysfs.text(sysfs.PCI / bus_id / name) or "").strip("\0 ")


def gpus_on_bus() -> list[dict[str, str]]:
    """Found with or without a working driver."""
    found = []
    for bus_id in sysfs.gpu_bus_ids():
        model = f"NVIDIA device {_text(bus_id, 'device')}"
        if _text(bus_id, "vendor") == "0x1002":
            model = amd_model(_text(bus_id, "device"), _text(bus_id, "product_name"))
        found.append({"bus_id": bus_id, "model": model})
    return found


def gpus() -> list[dict[str, Any]]:
    """Every GPU on the bus or known to NVIDIA's driver, with what that driver adds."""
    by_bus_id: dict[str, dict[str, Any]] = {gpu["bus_id"]: gpu for gpu in gpus_on_bus()}
    return list((by_bus_id | {gpu["bus_id"]: gpu for gpu in _nvidia_gpus()}).values())


def gpu_types() -> dict[str, dict[str, Any]]:
    """By bus id, what tells cards of one name apart. It finds their reference figures."""
    found: dict[str, dict[str, Any]] = {}
    for bus_id in (gpu["bus_id"] for gpu in gpus_on_bus()):
        ids = (_text(bus_id, name) for name in ("vendor", "device"))
        found[bus_id] = {"pci_id": ":".join(x.removeprefix("0x") for x in ids)}
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            handle = pynvml.nvmlDeviceGetHandleByPciBusId(bus_id)
            limit_mw = pynvml.nvmlDeviceGetPowerManagementDefaultLimit(handle)
            found[bus_id]["default_watts"] = limit_mw / 1e3
    return found


def _nvidia_gpus() -> list[dict[str, Any]]:
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError:
        return []
    found = []
    for index in range(count):
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            gpu = {
                "bus_id": nvml.bus_id(handle),
                "model": nvml.call(handle, "Name"),
                "uuid": nvml.call(handle, "UUID"),
                "driver": pynvml.nvmlSystemGetDriverVersion(),
            }
            found.append(gpu)
            gpu["memory_bytes"] = pynvml.nvmlDeviceGetMemoryInfo(handle).total
        except (pynvml.NVMLError, UnicodeDecodeError):
            continue  # A GPU that does not answer keeps the facts gathered so far.
    pynvml.nvmlShutdown()
    return found
