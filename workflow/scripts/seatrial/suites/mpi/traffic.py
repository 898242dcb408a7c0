"""The kernel's counts of bytes received, which show the route that messages really take."""

import os
import socket
import struct
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from seatrial.core.system import sysfs

Route = tuple[str, str]  # "TCP" and an interface, or "RDMA" and a port
_BYTES_RECEIVED = struct.Struct("128xQ")  # in Linux's struct tcp_info
# With the bytes of one count. EFA and Broadcom's adapters have only the second.
_PORT_COUNTERS = {"counters/port_rcv_data": 4, "hw_counters/rx_bytes": 1}


def received_bytes() -> Counter[Route]:
    """TCP counts are this process's own. A port's are those of the whole host."""
    counts: Counter[Route] = Counter()
    interfaces = {x.address: name for name, own in psutil.net_if_addrs().items() for x in own}
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):  # It has been closed, or is no TCP socket.
            if descriptor.is_socket():
                with socket.socket(fileno=os.dup(int(descriptor.name))) as copy:
                    info = copy.getsockopt(
                        socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_RECEIVED.size
                    )
                    address = copy.getsockname()[0].removeprefix("::ffff:")
                counts["TCP", interfaces.get(address, address)] += _BYTES_RECEIVED.unpack(info)[0]
    for name, unit_bytes in _PORT_COUNTERS.items():
        for path in sysfs.RDMA.glob(f"*/ports/*/{name}"):
            route = "RDMA", f"{path.parts[-5]}/{path.parts[-3]}"
            with suppress(OSError, ValueError):  # Some drivers have the file and no counter.
                counts[route] = counts[route] or int(path.read_text()) * unit_bytes
    return counts
