import pytest

from seatrial.core.attempts import read_attempts
from seatrial.core.errors import Defect
from seatrial.core.execution.nccl_logs import transports
from seatrial.suites.node.checked import OPERATIONS
from tests.rigs import needs
from tests.rigs.site import NODE, value


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.full
def test_bus_bandwidth_is_that_in_the_logs_of_nccl_tests(name):
    log = needs.public_data(f"superbench/logs/nccl_{name}.log").read_text()
    ranks = log.count("#   Rank ")
    row = next(x.split() for x in log.splitlines() if x.split()[:1] == ["8589934592"])
    algbw, busbw = map(float, row[-7:-5])
    assert algbw * OPERATIONS[name].bus_factor(ranks) == pytest.approx(busbw, abs=0.02)


@needs.without_gpu
@pytest.mark.full
def test_every_collective_runs_on_two_ranks(site):
    site.plant("import itertools, time, torch\ntime.perf_counter = itertools.count().__next__")
    result = site.measure(site.node("nccl-bw", collectives={"max_size": "4 KiB"}))
    halved = {"allgather", "reducescatter", "alltoall"}
    for name in OPERATIONS:
        least = 32 if name in halved else 8  # Each rank's block has 16 bytes or more.
        assert value(result, f"{name}_{least}_time") == pytest.approx(
            1e6 / 20
        )  # 20 calls took 1 s.
        rate = value(result, f"{name}_4096_algbw")
        assert rate == pytest.approx(4096 * 20 / 1e9)
        assert value(result, f"{name}_4096_busbw") == rate / (2 if name in halved else 1)
    assert len(result.measurements) == (3 * 10 + 3 * 8) * 3
    facts = {(m.conditions["ranks"], m.conditions["transport"]) for m in result.measurements}
    assert facts == {(2, "TCP (gloo)")}


@needs.without_gpu
@pytest.mark.parametrize(
    ("name", "function"), [("allreduce", "all_reduce"), ("alltoall", "all_to_all_single")]
)
@pytest.mark.full
def test_one_wrong_element_on_one_rank_fails_the_case(site, name, function):
    site.plant(
        f"from torch import distributed as d\nright = d.{function}\n"
        "def wrong(out, *more):\n    right(out, *more)\n"
        f"    out[-1] += d.get_rank() == 1 and len(out) == 256\nd.{function} = wrong"
    )
    cause = site.refusal(case := site.node("nccl-bw", collectives={"operations": name}))
    assert read_attempts(case)[-1].defect == Defect("wrong result", (NODE,))  # and no device
    assert f"the {name} is right on {NODE}" in cause
    assert "1 element differs in 1,024 bytes" in cause


# The other rank misses it, and ends, before their parent has seen its death.
SEEN_LATE = """
import signal, time
def barrier():
    if d.get_rank():
        signal.signal(signal.SIGTERM, lambda *_: os.kill(os.getpid(), 9))
    right()
    time.sleep(60 * d.get_rank())
    raise RuntimeError("Connection closed by peer")
"""
AT_ONCE = "barrier = lambda: os.kill(os.getpid(), 9) if d.get_rank() else right()"


@needs.without_gpu
@pytest.mark.parametrize("death", [AT_ONCE, SEEN_LATE], ids=["at once", "seen late"])
@pytest.mark.full
def test_a_lost_rank_cuts_the_case_short_and_is_its_cause(site, death):
    site.plant(
        f"from torch import distributed as d\nright = d.barrier\n{death}\nd.barrier = barrier"
    )
    assert "SIGKILL" in site.refusal(case := site.node("nccl-bw"))
    assert read_attempts(case)[-1].cut_short


def test_the_transport_is_read_from_the_lines_of_nccls_log():
    lines = {
        "Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM/read": "P2P",
        "Channel 01 : 1[1] -> 0[0] via SHM/direct/direct": "SHM",
        "Channel 00/0 : 8[0] -> 0[0] [receive] via NET/IB/0/GDRDMA": "NET/IB with GPUDirect",
        "Channel 00/0 : 0[0] -> 8[0] [send] via NET/Socket/0": "NET/Socket",
        "Channel 02/0 : 0[0] -> 8[0] [send] via NET/AWS Libfabric/1": "NET/AWS Libfabric",
    }
    for line, way in lines.items():
        assert transports(f"gpu01:11:12 [0] NCCL INFO {line}\n") == {way}
