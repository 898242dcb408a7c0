import sys

import pytest

from seatrial.core.errors import SeatrialError
from seatrial.suites.node.programs.perftest import gb_per_s
from seatrial.suites.node.work import PERFTEST_PROGRAMS
from tests.rigs import mounts, needs
from tests.rigs.site import value

# Its two ends meet over TCP, as perftest's do. The rate is the size, in Gb/s.
MOCK = """
import os, socket, sys
address = "127.0.0.1", int(sys.argv[sys.argv.index("-p") + 1])
if sys.argv[-1] != "127.0.0.1":
    socket.create_server(address).accept()
    sys.exit()
if os.environ.get("BROKEN"):
    sys.exit("Failed to modify QP to RTR")
socket.create_connection(address)
unit = "Gb/sec" if "--report_gbits" in sys.argv else "MB/sec"
print(f" #bytes #iterations BW peak[{unit}] BW average[{unit}] MsgRate[Mpps]")
for power in range(1, 24):
    print(f" {2**power} 200 0.00 {2**power}.00 0.1")
"""


@pytest.mark.full
def test_the_parser_gives_the_values_of_real_logs():
    one, every = (
        gb_per_s(needs.public_data(f"superbench/logs/ib_loopback_{x}.log").read_text())
        for x in ("8M_size", "all_sizes")
    )
    assert one == {8388608: pytest.approx(25.23, abs=0.005)}
    assert list(every) == [2**power for power in range(1, 24)]


def test_an_unknown_unit_is_not_guessed():
    with pytest.raises(SeatrialError, match="GB/sec"):
        gb_per_s(" #bytes #iterations BW peak[GB/sec] BW average[GB/sec] MsgRate[Mpps]")


@pytest.fixture
def case(site):
    files = {}
    for adapter, state in (("mlx5_0", "4: ACTIVE"), ("mlx5_1", "1: DOWN")):
        port = {"state": state, "rate": "400 Gb/sec (4X NDR)", "link_layer": "InfiniBand"}
        files |= {f"infiniband/{adapter}/ports/1/{name}": text for name, text in port.items()}
    site.prefix = mounts.planted(site.folder / "class", "/sys/class", files)
    for name in PERFTEST_PROGRAMS:
        (site.folder / name).write_text(f"#!{sys.executable}{MOCK}")
        (site.folder / name).chmod(0o755)
    site.environment["PATH"] = f"{site.folder}:{site.environment['PATH']}"
    return site.node("ib-loopback")


@pytest.mark.full
def test_each_active_port_runs_each_operation_at_each_size(site, case):
    result = site.measure(case)
    assert {m.part for m in result.measurements} == {"mlx5_0/1"}
    assert len(result.measurements) == 3 * 23
    assert value(result, "ib_read_bw_4096") == 4096 / 8


@pytest.mark.full
def test_a_client_that_fails_ends_its_server_and_the_case(site, case):
    site.environment["BROKEN"] = "1"
    assert "ib_write_bw failed on mlx5_0/1: Failed to modify QP" in site.refusal(case)
