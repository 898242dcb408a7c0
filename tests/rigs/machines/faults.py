"""Faults that can be planted, each with the finding that operators' practice calls for."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.rigs.machines import amd, host, nvidia, pci, ports
from tests.rigs.machines.nvidia import UNSIGNED, fields, tell

HOPPER, BLACKWELL, AMD = ("dgx-h100", "h100-efa"), ("hgx-b200", "gb200"), ("mi300x",)
NVIDIA = HOPPER + BLACKWELL
MELLANOX = ("dgx-h100", *BLACKWELL)
X86 = ("dgx-h100", "hgx-b200", "mi300x")  # on bare metal
EVERY = NVIDIA + AMD
FAULT, WARNING = ("fault",), ("warning",)
EITHER = FAULT + WARNING  # where practice differs
SET_UP, CABLE, COOLING = "check the set-up", "check the cable", "check cooling and power"
GPU, RAIL = 3, 2  # which one is at fault


@dataclass(frozen=True)
class Fault:
    kinds: tuple[str, ...]
    on: str  # "gpu", "rail" or "host"
    levels: tuple[str, ...]
    remedies: tuple[str, ...]  # any of these is right
    words: str  # a pattern for what a finding has to say, in any case
    plant: Callable
    hides_serial: bool = False  # No driver is left to give it.
    may_name_parts: bool = False  # A fault of the host may be laid to the parts that it touches.

    def part_of(self, machine):
        return {"gpu": machine.gpus[GPU], "rail": machine.rails[RAIL], "host": None}[self.on]

    def plant_on(self, machine):
        assert machine.kind in self.kinds, f"a {machine.kind} cannot have this fault"
        self.plant(machine, part := self.part_of(machine))
        return part


FAULTS = {}


def _add(name, kinds, on, levels, remedies, words, **options):
    def register(plant):
        FAULTS[name] = Fault(kinds, on, levels, tuple(remedies.split("|")), words, plant, **options)
        return plant

    return register


def _answers(name, kinds, levels, remedies, words, answers):
    _add(name, kinds, "gpu", levels, remedies, words)(
        lambda machine, gpu: tell(machine, gpu, answers)
    )


def _call(name, kinds, on, levels, remedies, words, function, *arguments, **options):
    register = _add(name, kinds, on, levels, remedies, words)
    register(lambda machine, part: function(machine, part, *arguments, **options))


# NVIDIA: the count, and the driver


@_add("gpu-lost", NVIDIA, "gpu", FAULT, "reboot|reseat", "lost|fallen|answer|79", hides_serial=True)
def _fall_off_the_bus(machine, gpu):
    """The kernel still lists it, and every register reads as ones."""
    tell(machine, gpu, {"*": nvidia.GPU_IS_LOST})
    gone = {"config": b"\xff" * 4096, "current_link_speed": "Unknown", "current_link_width": 63}
    machine.fill(gpu.path, gone)
    nvidia.xid(machine, gpu, 79, "pid='<unknown>', name=<unknown>, GPU has fallen off the bus.")


@_add("gpu-unknown-error", NVIDIA, "gpu", FAULT, "reboot|reseat|reset", "driver", hides_serial=True)
def _fail_without_a_word(machine, gpu):
    """nvidia-smi's "Unable to determine the device handle", when the log has moved on."""
    tell(machine, gpu, {"*": "!999"})


@_add("gpu-not-in-driver", NVIDIA, "gpu", FAULT, "reboot|reseat|reset", "driver", hides_serial=True)
def _fail_to_start(machine, gpu):
    nvidia.list_in_driver(machine, [x for x in machine.gpus if x != gpu])
    machine.log(f"NVRM: GPU {gpu.bus_id}: RmInitAdapter failed! (0x62:0x40:1860)")


@_add("gpu-not-on-bus", EVERY, "host", FAULT, "reseat|reboot|replace", "GPUs")
def _vanish(machine, _):
    """Only a count that the site expects can show it."""
    gpu = machine.gpus[GPU]
    if machine.kind in AMD:
        machine.remove(amd.kfd_node(gpu))
    else:
        nvidia.list_in_driver(machine, [x for x in machine.gpus if x != gpu])
    driver = "amdgpu" if machine.kind in AMD else "nvidia"
    for folder in ("devices", f"drivers/{driver}"):
        machine.remove(f"sys/bus/pci/{folder}/{gpu.bus_id}")
    machine.remove(gpu.path)


for _name, _answer, _remedies, _words in (
    ("driver-not-loaded", {"Init": "!9"}, f"{SET_UP}|reboot", "driver"),
    ("driver-mismatch", {"Init": "!18"}, f"{SET_UP}|reboot", "mismatch|version"),
    ("driver-hangs", {"*": "hang"}, "reboot", "answer|hang|hung"),
):
    _add(_name, NVIDIA, "host", FAULT, _remedies, _words)(
        lambda machine, _, answer=_answer: tell(machine, None, answer)
    )
_add("gpu-hangs", NVIDIA, "host", FAULT, "reboot|reset", "answer|hang|hung")(
    lambda machine, _: tell(
        machine, machine.gpus[GPU], {"RemappedRows": "hang", "Temperature.0": "hang"}
    )
)

# NVIDIA: memory

_call(
    "remap-pending",
    NVIDIA,
    "gpu",
    FAULT,
    "reset",
    "remap",
    nvidia.remapped,
    uncorrected=1,
    pending=1,
)
_call(
    "remap-failed",
    NVIDIA,
    "gpu",
    FAULT,
    "replace",
    "remap",
    nvidia.remapped,
    uncorrected=9,
    failed=1,
)
_call(
    "ecc-uncorrected", NVIDIA, "gpu", FAULT, "reset|replace", "uncorrect", nvidia.ecc, uncorrected=2
)
_call("sram-uncorrected", NVIDIA, "gpu", FAULT, "reset|replace", "SRAM", nvidia.ecc, sram=(0, 1))
_call("sram-threshold", NVIDIA, "gpu", FAULT, "replace", "SRAM", nvidia.ecc, sram=(0, 5), is_over=1)
_call(
    "sram-corrected",
    NVIDIA,
    "gpu",
    EITHER,
    "watch|reset|replace",
    "SRAM",
    nvidia.ecc,
    sram=(20_000, 0),
)
_ECC_OFF = {f"TotalEccErrors.{x}.{y}": nvidia.NOT_SUPPORTED for x in (0, 1) for y in (0, 1)}
_answers("ecc-off", NVIDIA, EITHER, SET_UP, "ECC", _ECC_OFF | {"EccMode": "0 0"})
_answers("awaits-reset", NVIDIA, FAULT, "reset", "reset", fields({226: 1, 230: 1}, UNSIGNED))
_answers("awaits-reboot", NVIDIA, FAULT, "reboot", "reboot", fields({230: 2}, UNSIGNED))

# NVIDIA: links

_LINK = "reset|reseat|reboot"
_answers(
    "nvlink-down",
    NVIDIA,
    FAULT,
    _LINK,
    "NVLink",
    {"NvLinkState.7": 0} | fields({"165.7": 0}, UNSIGNED),
)
_answers(
    "nvlinks-all-down",
    NVIDIA,
    FAULT,
    _LINK,
    "NVLink",
    {"NvLinkState": 0} | fields({165: 0}, UNSIGNED),
)


@_add("nvlink-errors", NVIDIA, "gpu", EITHER, f"watch|{_LINK}", "NVLink")
def _count_nvlink_errors(machine, gpu):
    if machine.kind in HOPPER:
        counts = {0: 5200, 1: 14, 2: 88_000}  # replays, recoveries and CRC errors
        answers = {f"NvLinkErrorCounter.11.{kind}": count for kind, count in counts.items()}
        answers |= fields({f"{161 + kind}.11": count for kind, count in counts.items()})
    else:
        counts = {208: 5200, 211: 3, 213: 12, 214: 2, 215: 14, 219: 88_000, 221: 88_000}
        answers = fields({f"{field}.11": count for field, count in counts.items()})
    tell(machine, gpu, answers)


_FABRIC = f"{SET_UP}|reset|reboot"
_call("fabric-in-progress", NVIDIA, "gpu", FAULT, _FABRIC, "fabric", nvidia.fabric, state=2)
_call("fabric-failed", NVIDIA, "gpu", FAULT, _FABRIC, "fabric", nvidia.fabric, status=999)
_DEGRADED = {"clique": 32766, "mask": 0x1A9, "summary": 3}
_call(
    "fabric-degraded",
    ("gb200",),
    "gpu",
    EITHER,
    f"{_FABRIC}|reseat|{CABLE}",
    "fabric",
    nvidia.fabric,
    **_DEGRADED,
)
_ON_PCIE = (*HOPPER, "hgx-b200")
_call("pcie-narrow", _ON_PCIE, "gpu", FAULT, "reseat", "x8|8 ", nvidia.train, width=8)


@_add("pcie-slow", _ON_PCIE, "gpu", EITHER, "reseat", "generation|GT/s")
def _stay_slow_under_load(machine, gpu):
    nvidia.train(machine, gpu, generation=3)
    tell(machine, gpu, {"CurrentClocksEventReasons": 0, "UtilizationRates": "100 58"})


@_add("pcie-narrow-above", X86, "gpu", FAULT, "reseat", "x8|8 ")
def _narrow_the_link_above(machine, gpu):
    """The GPU's own link is whole. That to the switch just above it is not."""
    pci.train(machine, pci.above(gpu.path, 2), width=8)


# NVIDIA: settings and slowdown

_answers(
    "mig-on",
    NVIDIA,
    EITHER,
    SET_UP,
    "MIG",
    {"MigMode": "1 1", "RemappedRows": nvidia.NOT_SUPPORTED},
)
_answers("persistence-off", NVIDIA, WARNING, SET_UP, "persistence", {"PersistenceMode": 0})
_answers("hardware-slowdown", NVIDIA, FAULT, COOLING, "slow", {"CurrentClocksEventReasons": 0x08})
_answers("power-brake", NVIDIA, FAULT, COOLING, "brake", {"CurrentClocksEventReasons": 0x88})


@_add("overheated", NVIDIA, "gpu", FAULT, COOLING, "heat|hot|°C")
def _overheat(machine, gpu):
    nvidia.heat(machine, gpu, nvidia.SLOWDOWN_C + 1)
    tell(machine, gpu, {"CurrentClocksEventReasons": 0x68})


# NVIDIA: the kernel's log

_BY = "pid=5120, name=python3, "
_ON_LINK = "XC0 i0 Link 04 (0x02a485c6 0x00000000 0x00000000 0x00000000 0x00000000 0x00000000)"
for _code, _remedies, _text in (
    (48, "reset", _BY + "An uncorrectable double bit error (DBE) has been detected on GPU"),
    (54, "replace", "Auxiliary power is not connected to the GPU board"),
    (64, "reset|replace", _BY + "Row Remapper Error: (0x00000000b4f3a1c0) - Attempt failed"),
    (74, "reset", _BY + "NVLink: fatal error detected on link 6(0x0, 0x0, 0x10000, 0x0)"),
    (79, "reboot", "GPU has fallen off the bus."),
    (95, "reset", _BY + "Uncontained: FBHUB. RST: Yes, D-RST: No"),
    (119, "reset", _BY + "Timeout after 6s of waiting for RPC response from GPU3 GSP!"),
    (120, "reset", _BY + "GSP task exception: load access fault (cause:0x5) @ pc:0x1b1b3c6"),
    (
        140,
        "reset",
        _BY + "An uncorrectable ECC error detected (possible firmware handling failure)",
    ),
):
    _call(f"xid-{_code}", NVIDIA, "gpu", FAULT, _remedies, f"Xid {_code}", nvidia.xid, _code, _text)
_FATAL, _NONFATAL = f"NETIR_LINK_EVT Fatal {_ON_LINK}", f"RLW_SRC_TRACK Nonfatal {_ON_LINK}"
_call("xid-149-fatal", BLACKWELL, "gpu", FAULT, "reset", "Xid 149", nvidia.xid, 149, _FATAL)
_call("xid-145-nonfatal", BLACKWELL, "gpu", WARNING, "watch", "Xid 145", nvidia.xid, 145, _NONFATAL)
for _name, _action in (
    ("reset", "0x1 (GPU Reset Required)"),
    ("reboot", "0x2 (Node Reboot Required)"),
):
    _text = f"GPU recovery action changed from 0x0 (None) to {_action}"
    _call(f"xid-154-{_name}", NVIDIA, "gpu", FAULT, _name, "Xid 154", nvidia.xid, 154, _text)


@_add("sxid-fatal", ("dgx-h100",), "host", FAULT, "reset|reboot", "SXid 20034", may_name_parts=True)
def _fail_a_switch(machine, _):
    text = "SXid (PCI:0000:08:00.0): 20034, Fatal, Link 30 LTSSM Fault Up"
    machine.log(f"nvidia-nvswitch1: {text}", level=3)


# AMD

_RAS = "reset|reboot|replace"
_call("amd-ecc-uncorrected", AMD, "gpu", FAULT, _RAS, "uncorrect", amd.errors, "umc", uncorrected=1)
_call(
    "amd-ecc-deferred",
    AMD,
    "gpu",
    EITHER,
    f"watch|{_RAS}",
    "deferred|uncorrect",
    amd.errors,
    "umc",
    deferred=2,
)
_call(
    "amd-sram-uncorrected", AMD, "gpu", FAULT, _RAS, "uncorrect", amd.errors, "gfx", uncorrected=1
)
_call(
    "xgmi-errors",
    AMD,
    "gpu",
    EITHER,
    f"{_RAS}|reseat|watch",
    "XGMI",
    amd.errors,
    "xgmi_wafl",
    uncorrected=3,
)
for _name, _text in (
    ("amd-ring-timeout", "ring sdma0.0 timeout, signaled seq=7715, emitted seq=7717"),
    ("amd-gpu-reset", "GPU reset begin!"),
    ("amd-fatal-error", "uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!"),
):
    _call(_name, AMD, "gpu", EITHER, f"watch|{_RAS}", "amdgpu|log", amd.log, _text, level=3)


@_add("amd-not-in-driver", AMD, "gpu", FAULT, "reboot|reseat|reset", "driver", hides_serial=True)
def _fail_to_probe(machine, gpu):
    machine.remove(f"sys/bus/pci/drivers/amdgpu/{gpu.bus_id}")
    machine.remove(amd.kfd_node(gpu))
    for name in ("driver", "ras", "hwmon", "drm", "product_name", "serial_number", "gpu_metrics"):
        machine.remove(f"{gpu.path}/{name}")


@_add("amd-page-pending", AMD, "gpu", FAULT, "reset|reboot", "page")
def _retire_a_page(machine, gpu):
    machine.write(f"{gpu.path}/ras/gpu_vram_bad_pages", "0x0012a4f1 : 0x00001000 : P")


@_add("amd-page-failed", AMD, "gpu", FAULT, "replace", "page")
def _fail_to_retire_a_page(machine, gpu):
    machine.write(f"{gpu.path}/ras/gpu_vram_bad_pages", "0x0012a4f1 : 0x00001000 : F")


@_add("xgmi-down", AMD, "gpu", FAULT, _LINK, "XGMI")
def _lose_an_xgmi_link(machine, gpu):
    amd.xgmi_links(machine, gpu, without=[7])
    machine.remove(f"{amd.kfd_node(gpu)}/io_links/7")


_call("xgmi-drops", AMD, "gpu", FAULT, _LINK, "XGMI", amd.metrics, down=[4])


@_add("amd-overheated", AMD, "gpu", EITHER, COOLING, "heat|hot|°C")
def _overheat_amd(machine, gpu):
    machine.write(f"{amd.hwmon(gpu)}/temp2_input", 103_000)


@_add("amd-partitioned", AMD, "gpu", EITHER, SET_UP, "CPX|partition")
def _partition(machine, gpu):
    machine.write(f"{gpu.path}/current_compute_partition", "CPX")


# Ports

_CABLED = MELLANOX + AMD
_call("port-down", EVERY, "rail", FAULT, CABLE, "down", ports.set_rate, 0)
_call("port-slow", _CABLED, "rail", FAULT, CABLE, "200", ports.set_rate, 200)
_call("port-flaps", _CABLED, "rail", EITHER, CABLE, "flap|down", ports.flap, 12)


@_add("port-without-manager", MELLANOX, "rail", FAULT, f"{SET_UP}|{CABLE}", "INIT|subnet")
def _await_the_subnet_manager(machine, port):
    machine.fill(ports.folder(port), {"state": "2: INIT", "lid": "0xffff", "sm_lid": "0x0"})


@_add("port-pcie-narrow", _CABLED, "rail", FAULT, "reseat", "x8|8 ")
def _narrow_an_adapter(machine, port):
    pci.train(machine, port.path, width=8)


@_add("port-pcie-slow", _CABLED, "rail", FAULT, "reseat", "generation|GT/s")
def _slow_an_adapter(machine, port):
    """Unlike a GPU, an adapter keeps its link's speed when it is idle."""
    pci.train(machine, port.path, generation=3)


@_add(
    "adapter-not-in-driver",
    EVERY,
    "rail",
    EITHER,
    f"reboot|reseat|{SET_UP}",
    "driver|RDMA",
    hides_serial=True,
)
def _fail_to_probe_an_adapter(machine, port):
    """It is on the bus, next to its GPU, and has no port."""
    machine.remove(f"sys/class/infiniband/{port.name.removesuffix('/1')}")
    machine.remove(f"{port.path}/infiniband")
    machine.remove(f"{port.path}/driver")
    if port.netdev:
        machine.remove(f"sys/class/net/{port.netdev}")
        machine.remove(f"{port.path}/net")


@_add("port-errors", EVERY, "rail", EITHER, f"{CABLE}|watch", "error|drop|unresponsive")
def _count_port_errors(machine, port):
    counts = {"counters/symbol_error": 41_000, "counters/port_rcv_errors": 9000}
    if machine.kind in AMD:
        counts = {"hw_counters/rx_roce_errors": 9000, "hw_counters/rx_roce_discards": 9000}
    elif machine.kind == "h100-efa":
        counts = {"hw_counters/rx_drops": 9000, "hw_counters/unresponsive_remote_events": 40}
    for name, count in counts.items():
        machine.count(f"{ports.folder(port)}/{name}", count)


# The host


@_add("memory-uncorrected", X86, "host", FAULT, "replace", "uncorrect")
def _break_a_dimm(machine, _):
    host.memory_errors(machine, 1, 2, "ue", 1)


@_add("memory-corrected", X86, "host", EITHER, "watch|replace", "correct")
def _wear_a_dimm(machine, _):
    host.memory_errors(machine, 1, 2, "ce", 250_000)


@_add("memlock-low", EVERY, "host", EITHER, SET_UP, "lock")
def _limit_locked_memory(machine, _):
    machine.write("sys/.memlock", 64)


@_add("acs-on", X86, "host", EITHER, SET_UP, "ACS", may_name_parts=True)
def _redirect_peer_traffic(machine, _):
    for part in (machine.gpus[GPU], machine.rails[GPU]):
        pci.redirect(machine, "/".join(part.path.split("/")[:6]))


@_add("iommu-translates", X86, "host", EITHER, SET_UP, "IOMMU")
def _translate(machine, _):
    machine.write("proc/cmdline", machine.read("proc/cmdline").replace(" iommu=pt", ""))
    for path in machine.folder.glob("sys/kernel/iommu_groups/*/type"):
        machine.write(path.relative_to(machine.folder), "DMA-FQ")


@_add("no-gpudirect", ("dgx-h100",), "host", EITHER, SET_UP, "peermem")
def _unload_peermem(machine, _):
    """NVIDIA's closed module cannot use dma-buf in its place."""
    machine.remove("sys/module/nvidia_peermem")
    kept = (x for x in machine.read("proc/modules").splitlines() if "peermem" not in x)
    machine.write("proc/modules", "\n".join(kept))
    version = machine.read("proc/driver/nvidia/version")
    closed = version.replace("Open Kernel Module for x86_64", "x86_64 Kernel Module")
    machine.write("proc/driver/nvidia/version", closed)
    machine.write("sys/module/nvidia/taint", "POE")
