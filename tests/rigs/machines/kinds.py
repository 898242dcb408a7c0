"""Healthy machines, part by part."""

from tests.rigs.machines import amd, host, nvidia, pci, ports
from tests.rigs.machines.pci import DOWNSTREAM, UPSTREAM

_XEON, _EPYC, _GRACE = "8086:352a", "1022:14ab", "10de:22b2"  # root ports
_CONNECTX, _PEX, _NITRO = "15b3:1979", "1000:c030", "1d0f:0200"  # switches
_RDMA = ("ib_core", "ib_uverbs", "rdma_cm")
_MELLANOX = (*_RDMA, "mlx5_core", "mlx5_ib", "ib_umad")
_NVIDIA = ("nvidia", "nvidia_uvm", "nvidia_modeset")
_RAIL_BUSES = (0x18, 0x40, 0x4F, 0x5E, 0x9A, 0xC0, 0xCE, 0xDC)  # A GPU's is three further on.


def _at(bus, device=0, function=0, domain=0):
    return f"{domain:04x}:{bus:02x}:{device:02x}.{function}"


def _switch(machine, bus, root, ids, count, *, numa, domain=0, link=(5, 16)):
    """The downstream ports of a switch below a root port on this bus."""
    options = {"numa": numa, "link": link}
    top = pci.root_port(machine, _at(bus, int(root != _GRACE), 0, domain), root, **options)
    top = pci.bridge(machine, top, _at(bus + 1, 0, 0, domain), ids, UPSTREAM, **options)
    places = (_at(bus + 2, 2 * number, 0, domain) for number in range(count))
    return [pci.bridge(machine, top, place, ids, DOWNSTREAM, **options) for place in places]


def _bmc_graphics(machine, domain=0):
    options = {"numa": 0, "link": (2, 1)}
    top = pci.root_port(machine, _at(0, 0x0F, 0, domain), "1a03:1150", **options)
    pci.device(machine, top, _at(2, 0, 0, domain), "1a03:2000", 0x030000, "ast", **options)


def _eight_gpus(machine, model, switch, rails):
    for number, (bus, name) in enumerate(zip(_RAIL_BUSES, rails, strict=True)):
        numa, options = number // 4, {"numa": number // 4, "link": (5, 16)}
        for_rail, top = _switch(machine, bus - 3, _XEON, switch, 2, numa=numa)
        ports.mellanox(machine, for_rail, _at(bus), f"mlx5_{name}", "rail", numa=numa)
        top = pci.bridge(machine, top, _at(bus + 1), switch, UPSTREAM, **options)
        top = pci.bridge(machine, top, _at(bus + 2), switch, DOWNSTREAM, **options)
        nvidia.add(machine, model, top, _at(bus + 3), numa=numa)
    for gpu in machine.gpus[6:]:  # An idle GPU slows its link to save power.
        nvidia.train(machine, gpu, generation=1)
        nvidia.tell(machine, gpu, {"PerformanceState": 8})


def _two_port_card(machine, top, bus_id, first, storage_rate, **options):
    ports.mellanox(machine, top, bus_id, f"mlx5_{first}", "storage", rate=storage_rate, **options)
    second = (f"{bus_id[:-1]}1", f"mlx5_{first + 1}", "management")
    ports.mellanox(machine, top, *second, **options | {"layer": "Ethernet", "rate": 100})


def _xeon_host(machine, vendor, product, modules):
    host.boot(machine, vendor, product, "intel_iommu=on iommu=pt", (*modules, "i10nm_edac"))
    host.iommu(machine, "dmar0", "identity")
    host.numa(machine, [1008, 1008])
    host.memory_controllers(machine, "Intel_10nm Socket#0 IMC#0")
    _bmc_graphics(machine)


def _nvswitches(machine):
    """They have NVIDIA's vendor id, and slow links by design."""
    tops = _switch(machine, 4, _XEON, "11f8:4128", 4, numa=0, link=(2, 2))
    for bus, top in enumerate(tops, 7):
        options = {"numa": 0, "link": (2, 2), "most": (3, 2)}
        pci.device(machine, top, _at(bus), "10de:22a3", 0x068000, "nvidia-nvswitch", **options)


def dgx_h100(machine):
    """One storage port is as fast as a rail, and the other has no cable."""
    _xeon_host(machine, "NVIDIA", "DGXH100", (*_NVIDIA, "nvidia_peermem", *_MELLANOX))
    _nvswitches(machine)
    _eight_gpus(machine, nvidia.H100, _CONNECTX, (0, 3, 4, 5, 6, 9, 10, 11))
    for numa, (bus, first, rate) in enumerate([(0x29, 1, 400), (0xAA, 7, 0)]):
        (top,) = _switch(machine, bus - 3, _XEON, _PEX, 1, numa=numa)
        _two_port_card(machine, top, _at(bus), first, rate, numa=numa)
    nvidia.install(machine)


def hgx_b200(machine):
    """Its NVLink switches are not on the bus. Four functions of one adapter manage them."""
    _xeon_host(machine, "Supermicro", "SYS-A21GE-NBRT", (*_NVIDIA, "nvidia_peermem", *_MELLANOX))
    (top,) = _switch(machine, 3, _XEON, _PEX, 1, numa=0, link=(3, 2))
    for x in range(4):
        options = {"numa": 0, "rate": 100, "link": (3, 2)}
        ports.mellanox(machine, top, _at(6, 0, x), f"mlx5_{x}", "switch", **options)
    _eight_gpus(machine, nvidia.B200, _PEX, (4, 7, 8, 9, 10, 13, 14, 15))
    for numa, (bus, first) in enumerate([(0x29, 5), (0xAA, 11)]):
        top = pci.root_port(machine, _at(bus - 1, 1), _XEON, numa=numa, link=(5, 16))
        _two_port_card(machine, top, _at(bus), first, 200, numa=numa, ids="15b3:a2dc")
    nvidia.install(machine)


def gb200(machine):
    """A tray. Each part has a PCI domain to itself, and a GPU's data goes over NVLink-C2C.

    The IOMMU translates, as Grace needs, and GPUDirect uses dma-buf and no nvidia_peermem.
    """
    host.boot(machine, "NVIDIA", "GB200 NVL", "init_on_alloc=0", (*_NVIDIA, *_MELLANOX))
    host.iommu(machine, "smmu3.0x0000000005000000", "DMA-FQ")
    host.numa(machine, [478, 478, *[184, 0, 0, 0, 0, 0, 0, 0] * 4])
    _bmc_graphics(machine, domain=5)
    for numa, base in enumerate((0, 0x10)):
        for number in range(2):
            domain = base + 2 * number
            (top,) = _switch(machine, 0, _GRACE, _CONNECTX, 1, numa=numa, domain=domain)
            name = f"mlx5_{4 * numa + number}"
            ports.mellanox(machine, top, _at(3, domain=domain), name, "rail", numa=numa)
            domain, options = base + 8 + number, {"numa": numa, "link": (4, 1)}
            top = pci.root_port(machine, _at(0, domain=domain), "10de:22b1", **options)
            nvidia.add(machine, nvidia.GB200, top, _at(1, domain=domain), **options)
        (top,) = _switch(machine, 0, _GRACE, "15b3:197b", 1, numa=numa, domain=base + 6)
        options = {"numa": numa, "ids": "15b3:a2dc", "layer": "Ethernet"}
        _two_port_card(machine, top, _at(3, domain=base + 6), 4 * numa + 2, 200, **options)
    nvidia.install(machine)


def mi300x(machine):
    modules = ("amdgpu", "amd64_edac", "bnxt_en", "bnxt_re", *_RDMA)
    host.boot(machine, "Supermicro", "AS -8125GS-TNMR2", "iommu=pt pci=realloc=off", modules)
    host.iommu(machine, "ivhd0", "identity")
    host.numa(machine, [1134, 1134])
    host.memory_controllers(machine, "F19h_M10h")
    _bmc_graphics(machine)
    for number in range(8):
        bus, numa = 0x10 + 0x1E * number, number // 4
        for_gpu, for_rail = _switch(machine, bus, _EPYC, _PEX, 2, numa=numa)
        amd.add(machine, for_gpu, bus + 5, numa=numa)
        ports.broadcom(machine, for_rail, _at(bus + 6), f"bnxt_re{number}", "rail", numa=numa)
    top = pci.root_port(machine, _at(0x20, 1), _EPYC, numa=0, link=(5, 16))
    for x, rate in enumerate((100, 0)):
        ports.broadcom(
            machine, top, _at(0x21, 0, x), f"bnxt_re{8 + x}", "management", numa=0, rate=rate
        )
    amd.install(machine)


def h100_efa(machine):
    """Amazon's p5: a virtual machine with four adapters of 100 Gb/s beside each GPU."""
    host.boot(machine, "Amazon EC2", "p5.48xlarge", "", (*_NVIDIA, "efa", "efa_nv_peermem", *_RDMA))
    host.numa(machine, [1000, 1000])
    for number in range(8):
        bus, numa = 0x4F + 0x11 * number, number // 4
        *for_rails, for_gpu = _switch(machine, bus - 3, _NITRO, _NITRO, 5, numa=numa, link=(4, 8))
        pci.upgrade(machine, for_gpu, 5, 16)  # What the virtual bridges above it say means nothing.
        for offset, top in enumerate(for_rails):
            ports.efa(machine, top, _at(bus + offset), numa=numa)
        nvidia.add(machine, nvidia.H100, for_gpu, _at(bus + 4), numa=numa)
    nvidia.install(machine)


KINDS = {
    "dgx-h100": dgx_h100,
    "hgx-b200": hgx_b200,
    "gb200": gb200,
    "mi300x": mi300x,
    "h100-efa": h100_efa,
}
