"""PCI devices under their bridges, as the kernel shows them."""

import struct

from tests.rigs.machines import host

SPEEDS = {1: "2.5", 2: "5.0", 3: "8.0", 4: "16.0", 5: "32.0", 6: "64.0"}
ROOT_PORT, UPSTREAM, DOWNSTREAM = 4, 5, 6  # types of port in the PCI Express capability
ACS_CONTROL = 0x176
ACS_REDIRECTS = 0x1D  # SrcValid, ReqRedir, CmpltRedir and UpstreamFwd, as the kernel sets them
_BRIDGE = 0x060400
_CORRECTABLE = ("RxErr", "BadTLP", "BadDLLP", "Rollover", "Timeout", "NonFatalErr", "CorrIntErr")


def speed(generation):
    return f"{SPEEDS[generation]} GT/s PCIe"


def device(machine, parent, bus_id, ids, pci_class, driver, *, numa, link, most=None, port=0):
    """Gives its folder. `link` and `most` are a generation and a width: now, and at best."""
    path, most = f"{parent}/{bus_id}", most or link
    vendor, model = (int(x, 16) for x in ids.split(":"))
    files = {
        "vendor": f"{vendor:#06x}",
        "device": f"{model:#06x}",
        "class": f"{pci_class:#08x}",
        "numa_node": numa,
        "local_cpulist": host.cpu_list(numa),
        "current_link_speed": speed(link[0]),
        "current_link_width": link[1],
        "max_link_speed": speed(most[0]),
        "max_link_width": most[1],
        "config": _config(bus_id, vendor, model, pci_class, port),
    }
    if not port:
        counts = [f"{name} 0" for name in (*_CORRECTABLE, "HeaderOF", "TOTAL_ERR_COR")]
        files |= {
            "local_cpus": host.cpu_mask(numa),
            "subsystem_vendor": files["vendor"],
            "power_state": "D0",
            "aer_dev_correctable": "\n".join(counts),
            "aer_dev_nonfatal": "DLP 0\nCmpltTO 0\nUnsupReq 0\nTOTAL_ERR_NONFATAL 0",
            "aer_dev_fatal": "DLP 0\nCmpltTO 0\nUnsupReq 0\nTOTAL_ERR_FATAL 0",
            "uevent": f"DRIVER={driver}\nPCI_ID={ids.upper()}\nPCI_SLOT_NAME={bus_id}",
        }
    machine.fill(path, files)
    machine.for_root.append(f"{path}/config")
    machine.link(f"sys/bus/pci/devices/{bus_id}", path)
    machine.link(f"{path}/subsystem", "sys/bus/pci")
    machine.link(f"{path}/driver", f"sys/bus/pci/drivers/{driver}")
    if not port:
        machine.link(f"sys/bus/pci/drivers/{driver}/{bus_id}", path)
        host.join_iommu_group(machine, path)
    return path


def bridge(machine, parent, bus_id, ids, port, **link):
    return device(machine, parent, bus_id, ids, _BRIDGE, "pcieport", port=port, **link)


def root_port(machine, bus_id, ids, **link):
    return bridge(machine, f"sys/devices/pci{bus_id[:7]}", bus_id, ids, ROOT_PORT, **link)


def _config(bus_id, vendor, model, pci_class, port):
    space = bytearray(4096)
    struct.pack_into("<HHHHI", space, 0, vendor, model, 0x0406, 0x0010, pci_class << 8)
    if port:
        bus = int(bus_id[5:7], 16)
        space[0x0E], space[0x18:0x1B] = 1, bytes([bus, bus + 1, bus + 1])
    space[0x34] = 0x40
    struct.pack_into("<BBH", space, 0x40, 0x01, 0x68, 3)  # power management
    struct.pack_into("<BBH", space, 0x68, 0x10, 0, port << 4 | 2)  # PCI Express
    has_acs = port in (ROOT_PORT, DOWNSTREAM)
    struct.pack_into("<I", space, 0x100, 0x0001 | 2 << 16 | 0x148 << 20)  # error reporting
    struct.pack_into("<I", space, 0x148, 0x0003 | 1 << 16 | (0x170 if has_acs else 0) << 20)
    if has_acs:
        # Traffic that has reached a root port goes through the CPU anyway, so sites leave ACS on.
        control = ACS_REDIRECTS if port == ROOT_PORT else 0
        struct.pack_into("<IHH", space, 0x170, 0x000D | 1 << 16, 0x5F, control)
    return bytes(space)


def vpd(machine, path, name, fields):
    """Vital product data: a name, read-only fields, and a checksum. Only root may read them."""
    body = b"".join(key.encode() + bytes([len(x)]) + x.encode() for key, x in fields.items())
    data = struct.pack("<BH", 0x82, len(name)) + name.encode()
    data += struct.pack("<BH", 0x90, len(body) + 4) + body + b"RV\x01"
    machine.write(f"{path}/vpd", data + bytes([-sum(data) % 256, 0x78]))
    machine.for_root.append(f"{path}/vpd")


def above(path, levels=1):
    return path.rsplit("/", levels)[0]


def train(machine, path, *, generation=None, width=None):
    """Both ends of a link show how it trained."""
    for end in (path, above(path)):
        if generation:
            machine.write(f"{end}/current_link_speed", speed(generation))
        if width:
            machine.write(f"{end}/current_link_width", width)


def upgrade(machine, path, generation, width):
    for which in ("current", "max"):
        machine.fill(path, {f"{which}_link_speed": speed(generation), f"{which}_link_width": width})


def redirect(machine, path):
    space = bytearray((machine.folder / path / "config").read_bytes())
    space[ACS_CONTROL] = ACS_REDIRECTS
    machine.write(f"{path}/config", bytes(space))
