"""An MI300X, as amdgpu and its compute driver, KFD, show it."""

import struct

from tests.rigs.machines import pci
from tests.rigs.machines.machine import Part

KFD = "sys/devices/virtual/kfd/kfd/topology/nodes"
_BLOCKS = ("umc", "gfx", "sdma", "mmhub", "xgmi_wafl", "jpeg", "vcn")
_SOCKETS, _GPUS, _HIVE = 2, 8, 9_146_381_733_102_615_870
_PCIE, _XGMI = 2, 11  # types of link in KFD's topology


def add(machine, parent, bus, *, numa):
    """The package has a switch of its own, so the link that can train badly is two levels up."""
    link, slot = {"numa": numa, "link": (5, 16)}, len(machine.gpus)
    parent = pci.bridge(
        machine, parent, f"0000:{bus - 2:02x}:00.0", "1022:1500", pci.UPSTREAM, **link
    )
    parent = pci.bridge(
        machine, parent, f"0000:{bus - 1:02x}:00.0", "1022:1501", pci.DOWNSTREAM, **link
    )
    bus_id = f"0000:{bus:02x}:00.0"
    path = pci.device(machine, parent, bus_id, "1002:74a1", 0x120000, "amdgpu", **link)
    gpu = Part(f"GPU {slot}", bus_id, f"6924120{10231 + 17 * slot}", path, slot)
    machine.gpus.append(gpu)
    files = {
        "product_name": "AMD Instinct MI300X OAM",
        "product_number": "102-G30211-0C",
        "serial_number": gpu.serial,
        "unique_id": f"{_unique_id(slot):016x}",
        "vbios_version": "113-M3000100-102",
        "mem_info_vram_total": 206_141_652_992,
        "gpu_busy_percent": 0,
        "current_compute_partition": "SPX",
        "current_memory_partition": "NPS1",
        "pcie_replay_count": 0,
        "xgmi_device_id": _unique_id(slot),
        "xgmi_physical_id": slot,
        "xgmi_hive_info/xgmi_hive_id": _HIVE,
        "xgmi_num_hops": " ".join("00" if x == slot else "41" for x in range(_GPUS)) + " ",
        "ras/features": "feature mask: 0x3001e0f",
        "ras/gpu_vram_bad_pages": b"",
    }
    machine.fill(path, files)
    # Its read fails with EINVAL on this GPU, and a folder too cannot be read.
    (machine.folder / path / "xgmi_error").mkdir()
    for block in _BLOCKS:
        errors(machine, gpu, block)
    sensors = {"name": "amdgpu", "power1_input": 138_000_000, "power1_label": "PPT"}
    sensors |= dict.fromkeys(("power1_cap", "power1_cap_default", "power1_cap_max"), 750_000_000)
    # It has no sensor at the edge, which would be temp1.
    for number, label, degrees, critical in ((2, "junction", 41, 100), (3, "mem", 35, 94)):
        values = {"input": degrees + slot, "crit": critical, "emergency": critical + 10}
        sensors |= {f"temp{number}_{name}": 1000 * value for name, value in values.items()}
        sensors[f"temp{number}_label"] = label
    machine.fill(hwmon(gpu), sensors | {"freq1_input": 132_000_000, "freq1_label": "sclk"})
    machine.link(f"sys/class/hwmon/hwmon{slot + 2}", hwmon(gpu))
    machine.link(f"{hwmon(gpu)}/device", path)
    for name in (f"card{8 * slot + 1}", f"renderD{128 + 8 * slot}"):
        machine.link(f"sys/class/drm/{name}", f"{path}/drm/{name}")
        machine.link(f"{path}/drm/{name}/device", path)
    properties = {
        "cpu_cores_count": 0,
        "simd_count": 1216,
        "io_links_count": _GPUS,
        "gfx_target_version": 90402,
        "vendor_id": 0x1002,
        "device_id": 0x74A1,
        "location_id": bus << 8,
        "domain": 0,
        "drm_render_minor": 128 + 8 * slot,
        "hive_id": _HIVE,
        "unique_id": _unique_id(slot),
        "num_xcc": 8,
    }
    files = {"properties": _lines(properties), "gpu_id": 28851 + slot, "name": "ip discovery"}
    machine.fill(kfd_node(gpu), files)
    _kfd_link(machine, gpu, 0, _PCIE, numa)
    for number, peer in enumerate((x for x in range(_GPUS) if x != slot), 1):
        _kfd_link(machine, gpu, number, _XGMI, _SOCKETS + peer)
    xgmi_links(machine, gpu)
    metrics(machine, gpu)
    for text in (
        "RAS INFO: ras initialized successfully, hardware ability[3001e0f] ras_mask[3001e0f]",
        "MEM ECC is active.",
        "SRAM ECC is active.",
        f"XGMI: Add node {slot}, hive {_HIVE:#x}.",
    ):
        log(machine, gpu, text, level=6, at_s=1)
    return gpu


def install(machine):
    machine.write("sys/module/amdgpu/version", "6.14.14")
    machine.link("sys/class/kfd/kfd", "sys/devices/virtual/kfd/kfd")
    for socket in range(_SOCKETS):
        properties = {"cpu_cores_count": 96, "simd_count": 0, "location_id": 0, "domain": 0}
        machine.fill(f"{KFD}/{socket}", {"properties": _lines(properties), "gpu_id": 0, "name": ""})
    # What any machine in service shows: a job's page fault, and a few corrected errors.
    first, second, *_ = machine.gpus
    log(machine, first, "[gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:3 pasid:32770)")
    log(machine, first, " for process python3 pid 4711 thread python3 pid 4711)")
    errors(machine, second, "umc", corrected=2)
    log(
        machine,
        second,
        "socket: 1, die: 0, 2 new correctable hardware errors detected in umc block",
    )
    log(machine, second, "0 uncorrectable hardware errors detected in total in umc block", level=6)


def _unique_id(slot):
    return 0x5C1E_77A0_93B4_D200 + 0x1_0001 * slot


def _lines(properties):
    return "\n".join(f"{name} {value}" for name, value in properties.items())


def _kfd_link(machine, gpu, number, kind, to):
    properties = {"type": kind, "node_from": _SOCKETS + gpu.slot, "node_to": to}
    properties |= {"weight": 15 if kind == _XGMI else 20, "max_bandwidth": 64000, "flags": 1}
    machine.write(f"{kfd_node(gpu)}/io_links/{number}/properties", _lines(properties))


def kfd_node(gpu):
    return f"{KFD}/{_SOCKETS + gpu.slot}"


def hwmon(gpu):
    return f"{gpu.path}/hwmon/hwmon{gpu.slot + 2}"


def errors(machine, gpu, block, *, corrected=0, uncorrected=0, deferred=0):
    text = f"ue: {uncorrected}\nce: {corrected}\nde: {deferred}"
    machine.write(f"{gpu.path}/ras/aca_{block}", text)


def xgmi_links(machine, gpu, *, without=()):
    """How many links led to each GPU of the hive when the driver was loaded."""
    counts = ("00" if x in (gpu.slot, *without) else "01" for x in range(_GPUS))
    machine.write(f"{gpu.path}/xgmi_num_links", " ".join(counts) + " ")


def metrics(machine, gpu, *, down=()):
    """The kernel's gpu_metrics_v1_7, up to the state of the XGMI ports. One of them is unused."""
    size = 2208
    sensors = (41 + gpu.slot, 35 + gpu.slot, 40, 138, 0, 0, 5325, 0, 0)
    throttled = (864_000, 0, 1200, 0, 0, 0, 0)  # ticks in all; then by cause, of which one is power
    states = [0xFFFF, *(int(port not in down) for port in range(1, 8))]
    values = (size, 1, 7, *sensors, *throttled, 16, 320, 16, 32, *[0] * 25, *states)
    table = struct.pack("H2B 6H3Q 7I 4H 2I5Q2I16Q 8H", *values)
    machine.write(f"{gpu.path}/gpu_metrics", table.ljust(size, b"\xff"))


def log(machine, gpu, text, **details):
    machine.log(f"amdgpu {gpu.bus_id}: amdgpu: {text}", device=gpu.bus_id, **details)
