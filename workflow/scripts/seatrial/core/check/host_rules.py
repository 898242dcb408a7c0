"""Judge the host's memory, its mounts, and the settings that RDMA and GPUDirect need."""

from seatrial.core.check.evidence import Evidence, Outcomes, Part
from seatrial.core.check.host import LOCAL_PATHS
from seatrial.core.check.link_rules import is_on_c2c
from seatrial.core.check.port_rules import rails_of
from seatrial.core.check.table import Unread, found
from seatrial.core.config.units import GIB, format_bytes

_NODE = {"part": "the node"}
_CLOSED = ("EACCES", "EPERM", "EKEYEXPIRED", "ENOKEY")  # The last two are for want of a ticket.
_FULL_BYTES, _LOW_SHARE = 10**6, 0.1


def judge(evidence: Evidence) -> Outcomes:
    state = evidence.state
    if state["memory"] == []:
        for check in ("memory-uncorrected", "memory-corrected"):
            yield Unread(check, "", "EDAC has no memory controller here")
    for controller in state["memory"] or ():
        yield from evidence.counters("memory", controller)
    yield from _mounts(evidence)
    if any(port["active"] for port in rails_of(evidence).rails):
        locked_bytes, least_gib = state["locked_bytes"], evidence.limit("locked-memory")
        if locked_bytes is not None and locked_bytes < least_gib * GIB:
            size = format_bytes(locked_bytes, binary=True)
            text = f"lets this process lock {size} of memory, and RDMA needs {least_gib:g} GiB"
            yield found("locked-memory", _NODE, text)
        yield from _gpudirect(evidence)


def _mounts(evidence: Evidence) -> Outcomes:
    named, seen = evidence.options.mounts, set()
    for mount in evidence.state["mounts"]:
        path = mount["part"]
        if mount.get("code") in _CLOSED:
            yield Unread("mounts", path, "it is closed to this user")
        elif "error" in mount:
            if path in named or mount["code"] != "ENOENT":
                yield found("mounts", mount, f"cannot be used: {mount['error']}")
        elif path in named and mount["point"] == "/" != path:
            yield found("mounts", mount, "is not mounted: it is a part of the root file system")
        elif (path in named or path in LOCAL_PATHS) and mount["device"] not in seen:
            seen.add(mount["device"])
            yield from _space(evidence.limit("free-space"), mount, is_named=path in named)


def _space(least_gb: float, mount: Part, *, is_named: bool) -> Outcomes:
    if not (mount["is_writable"] and mount["size_bytes"]):
        return
    free_bytes, least_bytes = mount["free_bytes"], least_gb * 1e9
    # A container's /tmp can be smaller than the limit.
    is_small = not is_named and mount["size_bytes"] <= min(least_bytes, 2e9)
    if mount["free_files"] == 0:
        yield found("free-space", mount, "has no free inodes", is_fault=True)
    elif free_bytes < (_LOW_SHARE * mount["size_bytes"] if is_small else least_bytes):
        is_full = free_bytes < _FULL_BYTES
        text = "has no free space" if is_full else f"has less than {least_gb:g} GB of free space"
        yield found("free-space", mount, text, is_fault=is_full)


def _gpudirect(evidence: Evidence) -> Outcomes:
    state, driver = evidence.state, evidence.state["driver"]
    if driver.get("has_peermem") is False and state["gpus"]:
        if driver["has_dma_buf"] is None:
            yield Unread("gpudirect", "", "the kind of NVIDIA's kernel module is not shown here")
        elif not driver["has_dma_buf"]:
            text = "has no GPUDirect RDMA: nvidia-peermem is not loaded, and dma-buf needs "
            yield found("gpudirect", _NODE, f"{text}NVIDIA's open module and Linux 5.12")
    # A Grace CPU needs its IOMMU, and ACS with it.
    gpus = [x for x in state["gpus"] if x["bus_id"] in state["pcie"] and not is_on_c2c(x)]
    if any((state["pcie"][x["bus_id"]]["iommu"] or "").startswith("DMA") for x in gpus):
        yield found("iommu", _NODE, "has its IOMMU translate the GPUs' DMA, without iommu=pt")
    for gpu in gpus:
        bridges = state["pcie"][gpu["bus_id"]]["acs"]
        if redirecting := [name for name in bridges if bridges[name]]:
            text = f"has its peer traffic sent through the CPU, by ACS on {', '.join(redirecting)}"
            yield found("acs", gpu, text)
        elif None in bridges.values():
            yield Unread("acs", "", "only root may read a bridge's configuration")
