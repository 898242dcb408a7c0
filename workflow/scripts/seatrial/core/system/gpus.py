"""The GPUs of this machine, as the PCI bus and the driver see them, without torch."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pynvml

# PCI classes: 0300 VGA, 0302 3D, 0380 other display, 1200 accelerator. AMD's VGA class is left
# out because it holds the graphics built into desktop processors, which compute nothing.
_GPU_CLASSES = {
    "0x10de": ("NVIDIA", ("0x0300", "0x0302")),
    "0x1002": ("AMD", ("0x0302", "0x0380", "0x1200")),
}


def gpus_on_bus() -> list[dict[str, str]]:
    """Found with or without a working driver."""
    found = []
    for device in sorted(Path("/sys/bus/pci/devices").glob("*")):
        vendor, classes = _GPU_CLASSES.get((device / "vendor").read_text().strip(), ("", ()))
        if (device / "class").read_text().startswith(classes):
            model = f"{vendor} device {(device / 'device').read_text().strip()}"
            found.append({"bus_id": device.name, "model": model})
    return found


def gpus() -> list[dict[str, Any]]:
    """Every GPU on the bus or known to NVIDIA's driver, with what that driver adds."""
    by_bus_id: dict[str, dict[str, Any]] = {gpu["bus_id"]: gpu for gpu in gpus_on_bus()}
    return list((by_bus_id | {gpu["bus_id"]: gpu for gpu in _nvidia_gpus()}).values())


def gpu_types() -> dict[str, dict[str, Any]]:
    """By bus id, what tells cards of one name apart. It finds their reference figures."""
    found: dict[str, dict[str, Any]] = {}
    for bus_id in (gpu["bus_id"] for gpu in gpus_on_bus()):
        ids = (Path("/sys/bus/pci/devices", bus_id, name) for name in ("vendor", "device"))
        found[bus_id] = {"pci_id": ":".join(x.read_text().strip().removeprefix("0x") for x in ids)}
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            handle = pynvml.nvmlDeviceGetHandleByPciBusId(bus_id)
            limit_mw = pynvml.nvmlDeviceGetPowerManagementDefaultLimit(handle)
            found[bus_id]["default_watts"] = limit_mw / 1e3
    return found


def _nvidia_gpus() -> list[dict[str, Any]]:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    found = []
    for index in range(pynvml.nvmlDeviceGetCount()):
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            gpu = {
                # The driver pads the PCI domain to eight digits and the kernel to four.
                "bus_id": pynvml.nvmlDeviceGetPciInfo(handle).busId.lower()[-12:],
                "model": pynvml.nvmlDeviceGetName(handle),
                "uuid": pynvml.nvmlDeviceGetUUID(handle),
                "driver": pynvml.nvmlSystemGetDriverVersion(),
            }
            found.append(gpu)
            gpu["memory_bytes"] = pynvml.nvmlDeviceGetMemoryInfo(handle).total
        except pynvml.NVMLError:
            continue  # A GPU that does not answer keeps the facts gathered so far.
    pynvml.nvmlShutdown()
    return found
