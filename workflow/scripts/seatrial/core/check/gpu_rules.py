"""Judge whether the GPUs are there, and each one's memory, heat and settings."""

from seatrial.core.check.evidence import Evidence, Outcomes, Part
from seatrial.core.check.pcie import PASSED_ON
from seatrial.core.check.table import Unread, found
from seatrial.core.check.xids import recovery_class

_BOARD_GPUS = 8


def judge(evidence: Evidence) -> Outcomes:
    if evidence.was_read("bus"):
        yield from _count(evidence)
        yield from _drivers(evidence)
    for gpu in evidence.state["gpus"]:
        if gpu.get("status") == "lost":
            yield found("gpu-count", evidence.named(gpu), "has fallen off the bus, and is lost")
            continue
        yield from evidence.counters("gpus", gpu)
        for check, reason in gpu.get("failed", {}).items():
            yield Unread(check, gpu["part"], reason, is_vital=True)
        for rule in (_memory, _recovery, _heat, _settings):
            yield from rule(evidence, gpu)


def _count(evidence: Evidence) -> Outcomes:
    gpus, expected = evidence.state["gpus"], evidence.options.gpus
    # A sandbox may show no bus at all.
    earlier = [x for x in (evidence.same_boot or {}).get("gpus", ()) if x["on_bus"]]
    on_bus = [x for x in gpus if x["on_bus"]] or ([] if earlier else gpus)
    now = {x["bus_id"] for x in on_bus}
    gone = {x["bus_id"]: x for x in gpus + earlier if x["bus_id"] not in now}
    for gpu in gone.values():
        is_new = gpu not in gpus and not gpu.get("is_gone")
        yield found("gpu-count", evidence.named(gpu), "has left the PCI bus", is_event=is_new)
    node, has = {"part": "the node"}, f"has {len(on_bus)} GPUs on its bus"
    if expected is not None and len(on_bus) < expected:
        yield found("gpu-count", node, f"{has}, and should have {expected}", remedy="reseat")
    elif expected is None and len(on_bus) == _BOARD_GPUS - 1 and not gone:
        text = f"{has}, where nodes mostly have {_BOARD_GPUS}"
        yield found("gpu-count", node, text, is_fault=False, remedy="reseat")


def _drivers(evidence: Evidence) -> Outcomes:
    state, expected = evidence.state, evidence.options.gpus
    gpus = [x for x in state["gpus"] if x.get("kernel_driver") != PASSED_ON]
    for gpu in (x for x in state["gpus"] if x not in gpus):
        yield Unread("gpu-count", gpu["part"], "vfio-pci holds it for a virtual machine")
    are_needed = expected != 0 and not any(x.get("status") == "read" for x in gpus)
    problem, is_broken = state["driver"].get("problem"), state["driver"].get("is_broken")
    amd = [x for x in gpus if x.get("pci_id", "").startswith("1002:")]
    if amd and not any(x["kernel_driver"] == "amdgpu" for x in amd):
        problem, is_broken = "amdgpu is not loaded", True
    if problem and gpus:
        if is_broken and expected and are_needed:
            text = f"does not work: {problem}"
            yield found("gpu-count", {"part": "the GPU driver"}, text, remedy="check the set-up")
        else:
            yield Unread("gpu-count", "the GPUs", problem, is_vital=are_needed)
        return
    for gpu in gpus:
        if gpu.get("status") == "hidden":
            reason = "a cgroup or container hides it from this process"
            yield Unread("gpu-count", gpu["part"], reason, is_vital=are_needed)
        elif gpu.get("status") == "missing" and gpu.get("kernel_driver") == "nouveau":
            yield Unread("gpu-count", gpu["part"], "its driver is nouveau", is_vital=are_needed)
        elif gpu.get("status") == "missing" and gpu["on_bus"]:
            text = f"is on the bus, and the driver cannot use it: {gpu['error']}"
            # An old card for the console may be one that the others' driver has dropped.
            working = {x.get("pci_id") for x in gpus if x.get("status") == "read"}
            is_odd = not gpu["kernel_driver"] and bool(working) and gpu["pci_id"] not in working
            yield found("gpu-count", evidence.named(gpu), text, is_fault=not is_odd)


def _memory(_: Evidence, gpu: Part) -> Outcomes:
    if gpu.get("has_failed_remap"):
        yield found("remap-failed", gpu, "has failed to remap a row or to retire a page")
    if gpu.get("is_over_sram_threshold"):
        yield found("sram-threshold", gpu, "is over NVIDIA's threshold of SRAM errors")
    if pending := gpu.get("pending"):
        yield found("remap-pending", gpu, f"has a {pending} pending")


def _recovery(evidence: Evidence, gpu: Part) -> Outcomes:
    if action := gpu.get("recovery") or int(gpu.get("status") == "needs reset"):
        need, is_fault, remedy = recovery_class(action)
        text = f"is marked by its driver as needing {need}"
        yield found("gpu-recovery", evidence.named(gpu), text, is_fault=is_fault, remedy=remedy)


def _heat(evidence: Evidence, gpu: Part) -> Outcomes:
    causes = gpu.get("slowed_by", ())
    if "brake" in causes:
        yield found("power-brake", gpu, "is slowed by the power brake")
    if "overheating" in causes:
        yield found("slowdown", gpu, "is in a hardware slowdown from heat")
    elif "hardware" in causes and "brake" not in causes:
        yield found("slowdown", gpu, "is in a hardware slowdown")
    elif "heat" in causes:  # That is how a busy GPU keeps to its highest working temperature.
        yield found("slowdown", gpu, "is slowed by heat", is_fault=False)
    for sensor, (heat_c, most_c) in gpu.get("temperatures", {}).items():
        if most_c and heat_c >= most_c:
            text = f"is too hot: its {sensor} has reached its own limit of {most_c:g} °C"
            yield found("gpu-heat", gpu, text, is_fault=True)
        elif heat_c >= (limit_c := evidence.limit("gpu-heat")):
            yield found("gpu-heat", gpu, f"is hot: its {sensor} has reached {limit_c:g} °C")


def _settings(_: Evidence, gpu: Part) -> Outcomes:
    if mode := gpu.get("partitioned"):
        yield found("mig", gpu, f"is partitioned by {mode}")
    if gpu.get("has_ecc") is False:
        yield found("ecc-mode", gpu, "has ECC turned off")
    if gpu.get("is_persistent") is False:
        yield found("persistence", gpu, "is not in persistence mode")
