"""The error counters of GPUs and RDMA ports."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import pynvml

from seatrial.core.system import nvml, ports, sysfs

Counts = dict[str, int]  # A counter that cannot be read is absent, and never zero.
_PORT_ERRORS = (
    *("symbol_error", "link_error_recovery", "link_downed", "port_rcv_errors"),
    *("local_link_integrity_errors", "excessive_buffer_overrun_errors"),
)
_ECC = {
    "ecc_corrected": (pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, "ce"),
    "ecc_uncorrected": (pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, "ue"),
}


def of_gpu(bus_id: str) -> Counts:
    if gpu := nvml.handle(bus_id):
        found = {
            name: nvml.ask(gpu, "TotalEccErrors", kind, pynvml.NVML_VOLATILE_ECC)
            for name, (kind, _) in _ECC.items()
        }
        return {name: count for name, count in found.items() if count is not None}
    text = " ".join(sysfs.text(x) or "" for x in (sysfs.PCI / bus_id).glob("ras/*_err_count"))
    listed = {name: re.findall(rf"\b{key}: (\d+)", text) for name, (_, key) in _ECC.items()}
    return {name: sum(map(int, counts)) for name, counts in listed.items() if counts}


def of_ports() -> dict[str, Counts]:
    found = {}
    for port in ports.rdma_ports():
        folder = sysfs.RDMA / port["name"].replace("/", "/ports/") / "counters"
        counts = {name: sysfs.number(folder, name) for name in _PORT_ERRORS}
        found[port["name"]] = {name: int(x) for name, x in counts.items() if x is not None}
    return found


@contextmanager
def xids(bus_ids: Iterable[str]) -> Iterator[dict[str, Counter[int]]]:
    """Yields a dict that, on exit, holds the Xid codes of each GPU that can be watched.

    The codes come from the driver, because most users may not read the kernel's log.
    """
    watches, raised = {}, {}
    for bus_id in bus_ids:
        if gpu := nvml.handle(bus_id):
            with suppress(pynvml.NVMLError):
                events = pynvml.nvmlEventSetCreate()
                pynvml.nvmlDeviceRegisterEvents(gpu, pynvml.nvmlEventTypeXidCriticalError, events)
                watches[bus_id], raised[bus_id] = events, Counter[int]()
    yield raised
    for bus_id, events in watches.items():
        with suppress(pynvml.NVMLError):  # It times out when there are no more.
            while True:
                raised[bus_id][pynvml.nvmlEventSetWait_v2(events, 10).eventData] += 1
