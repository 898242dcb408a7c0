"""RDMA adapters and their network interfaces: NVIDIA's, Broadcom's and Amazon's."""

from tests.rigs.machines import pci
from tests.rigs.machines.machine import Part

RATES = {
    10: "10 Gb/sec (4X SDR)",  # what an InfiniBand port without a link shows
    40: "40 Gb/sec (4X QDR)",  # and an Ethernet one
    100: "100 Gb/sec (4X EDR)",
    200: "200 Gb/sec (4X HDR)",
    400: "400 Gb/sec (4X NDR)",
}
_STANDARD = """VL15_dropped excessive_buffer_overrun_errors link_downed link_error_recovery
    local_link_integrity_errors port_rcv_constraint_errors port_rcv_data port_rcv_errors
    port_rcv_packets port_rcv_remote_physical_errors port_rcv_switch_relay_errors
    port_xmit_constraint_errors port_xmit_data port_xmit_discards port_xmit_packets port_xmit_wait
    symbol_error"""
_OF_DRIVER = {
    "mlx5_core": """duplicate_request implied_nak_seq_err local_ack_timeout_err out_of_buffer
        out_of_sequence packet_seq_err req_cqe_error req_cqe_flush_error req_remote_access_errors
        req_transport_retries_exceeded resp_cqe_error resp_cqe_flush_error rnr_nak_retry_err
        rx_icrc_encapsulated rx_read_requests rx_write_requests""",
    "bnxt_en": """active_qps rx_pkts rx_bytes tx_pkts tx_bytes recoverable_errors tx_roce_errors
        tx_roce_discards rx_roce_errors rx_roce_discards to_retransmits seq_err_naks_rcvd
        max_retry_exceeded rnr_naks_rcvd missing_resp unrecoverable_err bad_resp_err dup_req
        res_tx_pci_err res_rx_pci_err oos_drop_count rx_out_of_buffer rx_ecn_marked_pkts""",
    "efa": """tx_bytes tx_pkts rx_bytes rx_pkts rx_drops send_bytes send_wrs recv_bytes recv_wrs
        rdma_read_wrs rdma_read_wr_err rdma_write_wrs rdma_write_wr_err retrans_bytes retrans_pkts
        retrans_timeout_events unresponsive_remote_events impaired_remote_conn_events""",
}
# Traffic, congestion, the link's first training, and jobs that were killed in mid-transfer.
_IN_SERVICE = {
    **dict.fromkeys(("port_rcv_data", "port_xmit_data", "rx_bytes", "tx_bytes"), 91_827_364_554),
    **dict.fromkeys(("port_rcv_packets", "port_xmit_packets", "rx_pkts", "tx_pkts"), 89_675_160),
    "port_xmit_wait": 48_113_920,
    "link_downed": 1,
    "rx_ecn_marked_pkts": 20_417,
    "req_cqe_flush_error": 96,
    "resp_cqe_flush_error": 512,
    "resp_cqe_error": 512,
    "retrans_pkts": 311,
    "retrans_bytes": 2_547_712,
}


def folder(port):
    return f"{port.path}/infiniband/{port.name.replace('/', '/ports/')}"


def interface(port):
    return f"{port.path}/net/{port.netdev}"


def mellanox(machine, parent, bus_id, name, role, *, layer="InfiniBand", rate=400, **options):
    """A ConnectX-7, or one function of it. A `rate` of 0 means that it has no cable."""
    ids, is_ethernet = options.pop("ids", "15b3:1021"), layer == "Ethernet"
    pci_class = 0x020000 if is_ethernet else 0x020700
    options = {"link": (5, 16)} | options
    path = pci.device(machine, parent, bus_id, ids, pci_class, "mlx5_core", **options)
    facts = {"hca_type": "MT4129", "fw_ver": "28.43.2026", "board_id": "MT_0000000838"}
    port = _add(
        machine, path, name, role, layer, rate, "mlx5_core", facts, f"MT2329X{_code(bus_id)}"
    )
    fields = {"PN": "MCX75310AAS-NEAT", "EC": "A7", "SN": port.serial + " " * 10}
    fields["VA"] = "MLX:MN=MLNX:CSKU=V2:UUID=V3:PCI=V0:MODL=CX75310A"
    if role == "switch":
        fields["VA"] = "MLX:MN=MLNX:CSKU=V2:UUID=V3:PCI=V0:SMDL=SW_MNG:MODL=C7010Z"
    pci.vpd(machine, path, "NVIDIA ConnectX-7 adapter card", fields)
    machine.fill(f"{folder(port)}/counters", _counters(_STANDARD, rate))
    return port


def broadcom(machine, parent, bus_id, name, role, *, numa, rate=400):
    options = {"numa": numa, "link": (5, 16)}
    path = pci.device(machine, parent, bus_id, "14e4:1760", 0x020000, "bnxt_en", **options)
    facts = {"hca_type": "Broadcom NetXtreme-C/E RoCE Driver HCA", "fw_ver": "231.2.63.0"}
    port = _add(
        machine, path, name, role, "Ethernet", rate, "bnxt_en", facts, f"P1400G{_code(bus_id)}"
    )
    pci.vpd(machine, path, "Broadcom BCM57608", {"PN": "BCM957608-P1400G", "SN": port.serial})
    return port


def efa(machine, parent, bus_id, *, numa):
    options = {"numa": numa, "link": (4, 8)}
    path = pci.device(machine, parent, bus_id, "1d0f:efa1", 0x020000, "efa", **options)
    facts = {"node_type": "7: unspecified", "fw_ver": "0.0.0.0"}
    name = f"rdmap{int(bus_id[5:7], 16)}s0"
    return _add(machine, path, name, "rail", "Unknown", 100, "efa", facts, "")


def _code(bus_id):
    """The functions of one card share it."""
    return f"{int(bus_id[:7].replace(':', ''), 16):05d}"


def _counters(names, rate):
    return {name: _IN_SERVICE.get(name, 0) if rate else 0 for name in names.split()}


def _add(machine, path, name, role, layer, rate, driver, facts, serial):
    bus_id, number = path.rpartition("/")[2], len(machine.ports)
    domain, place = int(bus_id[:4], 16), f"p{int(bus_id[5:7], 16)}s0"
    place = (f"P{domain}" if domain else "") + place + ("" if role == "rail" else f"f{bus_id[-1]}")
    netdev = {"InfiniBand": f"ib{place}", "Ethernet": f"en{place}np{bus_id[-1]}"}.get(layer, "")
    port = Part(f"{name}/1", bus_id, serial, path, number, role, netdev)
    machine.ports.append(port)
    adapter, guid = f"{path}/infiniband/{name}", f"a088:c203:0045:{0x1A00 + number:04x}"
    machine.fill(adapter, {"node_type": "1: CA", "node_guid": guid, "sys_image_guid": guid} | facts)
    machine.link(f"{adapter}/device", path)
    machine.link(f"sys/class/infiniband/{name}", adapter)
    has_lid = layer == "InfiniBand" and rate
    files = {
        "link_layer": layer,
        "lid": hex(number + 17 if has_lid else 0),
        "sm_lid": hex(1 if has_lid else 0),
        "pkeys/0": "0xffff",
        "gids/0": f"fe80:0000:0000:0000:{guid}",
        "hw_counters/lifespan": 10,
    }
    if layer == "Ethernet":
        for index in range(4):
            address = files["gids/0"] if index < 2 else "0000:" * 5 + f"ffff:0a{number:02x}:0001"
            files[f"gids/{index}"] = address
            files[f"gid_attrs/types/{index}"] = "RoCE v2" if index % 2 else "IB/RoCE v1"
            files[f"gid_attrs/ndevs/{index}"] = netdev
    machine.fill(folder(port), files)
    machine.fill(f"{folder(port)}/hw_counters", _counters(_OF_DRIVER[driver], rate))
    if netdev:
        ups = int(bool(rate))
        files = {"type": 1 if layer == "Ethernet" else 32, "mtu": 4092, "dev_port": 0}
        files |= {"carrier_up_count": ups, "carrier_down_count": 1, "carrier_changes": 1 + ups}
        files |= {f"statistics/{x}": 0 for x in ("rx_errors", "tx_errors", "rx_crc_errors")}
        machine.fill(interface(port), files | {"address": f"a0:88:c2:45:1a:{number:02x}"})
        machine.link(f"{interface(port)}/device", path)
        machine.link(f"sys/class/net/{netdev}", interface(port))
    set_rate(machine, port, rate)
    return port


def set_rate(machine, port, rate):
    """At 0 the link is down."""
    if rate:
        files = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": RATES[rate]}
    elif machine.read(f"{folder(port)}/link_layer") == "InfiniBand":
        files = {"state": "1: DOWN", "phys_state": "2: Polling", "rate": RATES[10]}
    else:
        files = {"state": "1: DOWN", "phys_state": "3: Disabled", "rate": RATES[40]}
    for name, value in files.items():
        machine.write(f"{folder(port)}/{name}", value)
    if port.netdev:
        state = {"operstate": "up" if rate else "down", "carrier": int(bool(rate))}
        machine.fill(interface(port), state | {"speed": rate * 1000 or -1})


def flap(machine, port, times):
    if (machine.folder / folder(port) / "counters").exists():
        machine.count(f"{folder(port)}/counters/link_downed", times)
    for name, each in (("carrier_up_count", 1), ("carrier_down_count", 1), ("carrier_changes", 2)):
        machine.count(f"{interface(port)}/{name}", each * times)
    for _ in range(times):
        if port.name.startswith("bnxt"):
            start = f"bnxt_en {port.bus_id} {port.netdev}: NIC Link is"
            machine.log(f"{start} Down", device=port.bus_id)
            machine.log(f"{start} Up, 400000 Mbps full duplex", device=port.bus_id, level=6)
        else:
            for state in ("down", "up"):
                text = f"mlx5_core {port.bus_id} {port.netdev}: Link {state}"
                machine.log(text, device=port.bus_id, level=6)
