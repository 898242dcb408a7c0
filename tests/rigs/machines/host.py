"""The host: NUMA nodes, memory controllers, the IOMMU, modules and the log of its boot."""

import os
from functools import cache
from pathlib import Path

from tests.rigs.machines.machine import compiled

EDAC = "sys/devices/system/edac/mc"
_CPUS = Path("/sys/devices/system/cpu")
# These hold planted entries beside links to the real ones.
_MIXED = ("", "bus", "class", "devices", "devices/system", "devices/virtual", "kernel", "module")
_NEVER_REAL = ("pci", "infiniband", "nvidia", "amdgpu", "mlx", "ib_", "edac", "iommu", "kfd", "drm")


@cache
def _cpus(numa):
    """The CPUs are the real ones, so that processes can be bound. Each socket gets half."""
    cores = {}
    for path in _CPUS.glob("cpu[0-9]*/topology/thread_siblings_list"):
        cores.setdefault(path.read_text(), []).append(int(path.parts[-3][3:]))
    ordered = sorted(map(sorted, cores.values()))
    half = (len(ordered) + 1) // 2
    mine = {0: ordered[:half], 1: ordered[half:] or ordered}.get(numa, [])
    return sorted(cpu for core in mine for cpu in core)


def cpu_list(numa):
    return ",".join(map(str, _cpus(numa)))


def cpu_mask(*nodes):
    cpus = {cpu for numa in nodes for cpu in _cpus(numa)}
    mask, words = sum(1 << cpu for cpu in cpus), range(max(cpus, default=0) // 32, -1, -1)
    return ",".join(f"{mask >> 32 * word & 0xFFFFFFFF:08x}" for word in words)


def boot(machine, vendor, product, command_line, modules):
    command_line = f"BOOT_IMAGE=/vmlinuz root=/dev/md0 ro {command_line}"
    machine.write("proc/cmdline", command_line)
    machine.write("proc/sys/kernel/numa_balancing", 0)
    (machine.folder / "proc/driver").mkdir()
    machine.write("sys/.memlock", "unlimited")
    machine.write("lib/memlock.so", compiled("memlock.c"))
    for name in modules:
        machine.fill(f"sys/module/{name}", {"initstate": "live", "refcnt": 0})
    machine.append("proc/modules", *(f"{x} 16384 0 - Live 0x0000000000000000" for x in modules))
    dmi = "sys/devices/virtual/dmi/id"
    machine.fill(dmi, {"sys_vendor": vendor, "product_name": product, "bios_version": "1.6.7"})
    machine.write(f"{dmi}/product_serial", "1660224000123")
    machine.link("sys/class/dmi/id", dmi)
    machine.for_root += [f"{dmi}/product_serial", "dev/kmsg"]
    for at_s, text in enumerate(
        [
            f"Kernel command line: {command_line}",
            "EDAC MC: Ver: 3.0.0",
            "HEST: Table parsing has been initialized.",
            "RAS: Correctable Errors collector initialized.",
            "ERST: Error Record Serialization Table (ERST) support is initialized.",
            "r8169 0000:f1:00.0 eth9: RTL8168h/8111h, 02:00:00:00:00:01, XID 541, IRQ 79",
        ]
    ):
        machine.log(text, level=6, at_s=at_s / 10)


def numa(machine, sizes_gib):
    """The first two nodes are the sockets. Any others have no CPUs."""
    folder, nodes = "sys/devices/system/node", range(len(sizes_gib))
    with_memory = ",".join(str(node) for node in nodes if sizes_gib[node])
    every = f"0-{nodes[-1]}"
    machine.fill(
        folder, {"online": every, "possible": every, "has_cpu": "0-1", "has_memory": with_memory}
    )
    for node, size_gib in enumerate(sizes_gib):
        kinds = {"MemTotal": size_gib << 20, "MemFree": size_gib << 19, "MemUsed": size_gib << 19}
        distances = (10 if x == node else 21 if max(x, node) < 2 else 80 for x in nodes)
        files = {
            "cpulist": cpu_list(node),
            # MPI's launcher binds by this file, and fails on a CPU of a node that the kernel lacks.
            "cpumap": cpu_mask() if node else cpu_mask(0, 1),
            "meminfo": "\n".join(f"Node {node} {x}: {kib:>14} kB" for x, kib in kinds.items()),
            "distance": " ".join(map(str, distances)),
        }
        machine.fill(f"{folder}/node{node}", files)


def memory_controllers(machine, name):
    for number in range(2):
        folder = f"{EDAC}/mc{number}"
        counts = dict.fromkeys(("ce_count", "ue_count", "ce_noinfo_count", "ue_noinfo_count"), 0)
        machine.fill(folder, counts | {"mc_name": name, "seconds_since_reset": 864_000})
        for dimm in range(4):
            label = f"CPU_SrcID#{number}_MC#0_Chan#{dimm}_DIMM#0"
            files = {"dimm_label": label, "dimm_ce_count": 0, "dimm_ue_count": 0, "size": 65536}
            machine.fill(f"{folder}/dimm{dimm}", files)
    memory_errors(machine, 0, 1, "ce", 3)


def memory_errors(machine, controller, dimm, kind, count):
    machine.count(f"{EDAC}/mc{controller}/{kind}_count", count)
    machine.count(f"{EDAC}/mc{controller}/dimm{dimm}/dimm_{kind}_count", count)


def iommu(machine, name, domain_type):
    """Call it before any PCI device is added."""
    machine.link(f"sys/class/iommu/{name}", f"sys/devices/virtual/iommu/{name}")
    machine.iommu_type = domain_type


def join_iommu_group(machine, path):
    if machine.iommu_type:
        group = f"sys/kernel/iommu_groups/{len(machine.for_root)}"
        machine.write(f"{group}/type", machine.iommu_type)
        machine.link(f"{path}/iommu_group", group)
        machine.link(f"{group}/devices/{path.rpartition('/')[2]}", path)


def link_the_rest(machine):
    """What is not planted is the real machine's, unless it could be a GPU or an adapter."""
    for name in (".real", "class/net", "class/iommu", "kernel/iommu_groups", *_MIXED):
        (machine.folder / "sys" / name).mkdir(parents=True, exist_ok=True)
    for name in _MIXED:
        planted = machine.folder / "sys" / name
        for entry in set(os.listdir(f"/sys/{name}")) - set(os.listdir(planted)):
            if not entry.startswith(_NEVER_REAL):
                (planted / entry).symlink_to(Path("/sys/.real", name, entry))
