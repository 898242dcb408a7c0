import json
import sys

import pytest

from seatrial.campaign.settings import parse_campaign
from seatrial.core.errors import SeatrialError
from seatrial.core.result import Outcome
from seatrial.core.spec import Spec
from seatrial.suites.node.programs.loopback import metrics_of
from seatrial.suites.node.programs.perftest import gb_per_s
from seatrial.suites.node.programs.perftest_gpu import KfdGpu, hip_order
from tests.rigs import machines, needs, perftest
from tests.rigs.fleets import verdict_of
from tests.rigs.site import assert_declared, cases_of

WRITE, GPU_WRITE = "ib_write_bw_8388608", "gpu_ib_write_bw_8388608"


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


@pytest.mark.parametrize(
    ("variables", "order"),
    [
        ({}, "abc"),
        ({"ROCR_VISIBLE_DEVICES": "2,0"}, "ca"),
        ({"ROCR_VISIBLE_DEVICES": "2,GPU-B", "HIP_VISIBLE_DEVICES": "1"}, "b"),
        ({"CUDA_VISIBLE_DEVICES": "1,7,0"}, "b"),
        ({"ROCR_VISIBLE_DEVICES": ""}, ""),
    ],
)
def test_rocm_numbers_only_the_visible_gpus(variables, order):
    assert "".join(hip_order([KfdGpu(x, f"gpu-{x}") for x in "abc"], variables)) == order


def test_only_new_keys_change_a_spec_and_only_gpu_memory_asks_for_gpus():
    groups = {"a": {"nodes": "a1"}, "b": {"nodes": "b1", "rails": "mlx5_[2-3]"}}
    node = {"benchmarks": "ib-loopback", "loopback": {"memory": "Host, GPU"}}
    cases = cases_of(parse_campaign({"cluster": {"groups": groups}, "node": node}))
    rails = {"rails": ["mlx5_2", "mlx5_3"]}
    assert {x.spec.case: (x.spec.settings, x.gpus) for x in cases if x.spec.suite == "node"} == {
        "ib-loopback-a1": ({}, False),
        "ib-loopback-b1": (rails, False),
        "ib-loopback-gpudirect-a1": ({"memory": "gpu"}, True),
        "ib-loopback-gpudirect-b1": ({"memory": "gpu"} | rails, True),
    }


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return tmp_path_factory.mktemp("machines"), {}


@pytest.fixture
def on(site, built):
    """Puts the site on a machine with perftest."""
    folder, known = built

    def enter(kind, **behaviour):
        if kind not in known:
            known[kind] = machines.build(kind, folder / kind)
        machine = known[kind]
        machine.repair()
        site.prefix = machine.prefix
        behaviour.setdefault("gpus", [gpu.bus_id for gpu in machine.gpus])
        site.environment["PERFTEST"] = json.dumps(behaviour)
        return machine

    site.environment["PATH"] = f"{perftest.install(site.folder)}:{site.environment['PATH']}"
    return enter


# Without the supervisor and its rank, which take longer to start than the stand-ins to run.
MEASURE = """\
import sys
from pathlib import Path
from seatrial.core.benchmark import Job
from seatrial.core.errors import SeatrialError
from seatrial.core.spec import Spec
from seatrial.suites.node.programs import loopback, perftest
loopback._MOST_START_S["smoke"] = int(sys.argv[2])
try:
    print(perftest.measure(Job(Spec.load(Path(sys.argv[1])), Path(), "n1")).model_dump_json())
except SeatrialError as error:
    sys.exit(str(error))
"""


def output_of(site, rails, *, fails=False, start_s=20, **loopback):
    node = {"benchmarks": "ib-loopback", "loopback": loopback}
    path = site.plan({"cluster": {"rails": rails}, "node": node})["ib-loopback"] / "spec.json"
    output = site.run(sys.executable, "-c", MEASURE, path, start_s, fails=fails)
    return Spec.load(path), output


def measure(site, rails=None, **options):
    spec, output = output_of(site, rails, **options)
    assert_declared((outcome := Outcome.model_validate_json(output)).measurements, metrics_of(spec))
    return outcome


def refusal(site, rails, **loopback):
    return output_of(site, rails, fails=True, **loopback)[1]


def gbps(result, metric):
    return {m.part: pytest.approx(8 * m.value) for m in result.measurements if m.metric == metric}


def faults(result):
    return {x.part: x.text for x in result.health if x.is_fault}


def facts(result, name):
    return {label.split()[1]: x.get(name) for label, x in result.details["parts"].items()}


@pytest.mark.full
def test_a_dgx_with_a_100g_port_and_unused_adapters_meets_the_examples_criterion(site, on):
    machine = on("dgx-h100")
    for port in machine.rails[2:]:
        machines.ports.set_rate(machine, port, 0)
    campaign = {
        "cluster": {"expect": {"rdma_ports": 2, "rdma_rate": "400 Gb/s"}},
        "node": {"benchmarks": "ib-loopback"},
        "accept": [
            {"benchmark": "ib-loopback", "metric": WRITE, "at_least": "350 Gb/s"},
            {"against": "reference"},
        ],
        "scale": "full",
    }
    assert "ports without a link count as unused" in site.snakemake(campaign)
    result = site.result("node/ib-loopback-*")
    assert gbps(result, WRITE) == {"mlx5_0/1": 392, "mlx5_3/1": 392}
    assert len(result.measurements) == 2 * 3 * 23
    assert "PCIe switch" in result.details["rails"]["left_out"]["mlx5_1/1"]
    assert verdict_of(site.results).decision == "accept"
    assert "mlx5_2/1" in (site.results / "report.html").read_text()


@pytest.mark.full
def test_ports_that_fail_hang_or_are_down_or_slow_are_faults_and_lose_no_other(site, on):
    machine = on("dgx-h100", broken=["mlx5_0"], hung=["mlx5_3"])
    down = machine.plant("port-down").name
    machines.ports.set_rate(machine, slow := machine.rails[-1], 200)
    result = measure(site, start_s=2)
    found = faults(result)
    assert found.keys() == {"mlx5_0/1", "mlx5_3/1", down, slow.name}
    assert "ib_write_bw failed on mlx5_0/1: Failed to modify QP" in found["mlx5_0/1"]
    assert "did not finish" in found["mlx5_3/1"]
    assert "is down" in found[down]
    assert "runs at 200 Gb/s" in found[slow.name]
    assert len(gbps(result, WRITE)) == 5


@pytest.mark.full
def test_roce_finds_its_gid_and_a_wrong_one_blames_no_port(site, on):
    on("mi300x")
    result = measure(site, "bnxt_re[0-1]")
    assert facts(result, "gid_index") == {"bnxt_re0/1": 3, "bnxt_re1/1": 3}
    cause = refusal(site, "bnxt_re[2-3]", gid_index=0)
    assert "Failed to modify QP 295 to RTR So did every other rail" in cause
    assert "lacks mlx5_0, which cluster.rails names" in refusal(site, "bnxt_re0 mlx5_0")


@pytest.mark.full
def test_efa_uses_srd_and_only_the_verbs_and_sizes_that_it_has(site, on):
    rail = on("h100-efa", efa_verbs=["read", "send"], builds=["cuda"]).rails[0].name
    result = measure(site, rail, memory="gpu")
    sizes = {x: [] for x in perftest.PROGRAMS}
    for m in (m for m in result.measurements if "operation" in m.conditions):
        sizes[m.conditions["operation"]].append(m.conditions["size_bytes"])
    assert [max(x, default=0) for x in sizes.values()] == [0, 2**23, 8192]
    assert result.details["not_run"] == ["ib_write_bw: these adapters lack it over SRD"]
    assert not result.health


@pytest.mark.full
def test_gpu_memory_tells_gpudirect_faults_from_a_ports_own(site, on):
    unregistered = {"mlx5_3": ["peer memory"], "mlx5_4": ["peer memory", "dma-buf"]}
    behaviour = {"gpu_gbps": {"mlx5_5": 90}, "unregistered": unregistered, "broken": ["mlx5_6"]}
    gpus = [gpu.bus_id for gpu in on("dgx-h100").gpus]
    on("dgx-h100", builds=["cuda", "dmabuf"], gpus=gpus[:5], **behaviour)
    result = measure(site, "mlx5_[0,3-6,9]", memory="gpu")
    assert gbps(result, GPU_WRITE) == {"mlx5_0/1": 372.4, "mlx5_3/1": 372.4, "mlx5_5/1": 90}
    assert not gbps(result, WRITE)
    assert list(facts(result, "gpu").values()) == gpus[:6]
    assert facts(result, "registration")["mlx5_3/1"] == "dma-buf"
    found = faults(result)
    assert found.keys() == {"mlx5_4/1", "mlx5_5/1", "mlx5_6/1", "mlx5_9/1"}
    assert f"works from host memory, but not from GPU {gpus[2]}" in found["mlx5_4/1"]
    assert f"90 Gb/s from GPU {gpus[3]}, and 392 Gb/s from host" in found["mlx5_5/1"]
    assert "GPU" not in found["mlx5_6/1"]
    assert "was not measured from GPU memory" in found["mlx5_9/1"]  # Its GPU is hidden.


@pytest.mark.full
def test_rocm_is_given_the_number_that_the_near_gpu_has_in_this_job(site, on):
    gpus = [gpu.bus_id for gpu in on("mi300x").gpus]
    on("mi300x", builds=["rocm"], gpus=gpus[::-1])
    site.environment["ROCR_VISIBLE_DEVICES"] = "7,6,5,4,3,2,1,0"
    assert gbps(measure(site, "bnxt_re1", memory="gpu"), GPU_WRITE) == {"bnxt_re1/1": 372.4}
    del site.environment["ROCR_VISIBLE_DEVICES"]  # Now the runtime's order is not the expected one.
    result = measure(site, "bnxt_re2", memory="gpu")
    assert (result.status, result.health) == ("not run", ())
    assert "another order" in result.reason


@pytest.mark.full
@pytest.mark.parametrize(
    ("behaviour", "reason"),
    [
        ({}, "has no --use_cuda_bus_id"),
        ({"builds": ["cuda"]}, "Couldn't allocate MR"),
        ({"builds": ["cuda", "dmabuf"], "is_exclusive": True}, "Couldn't init GPU context"),
    ],
)
def test_a_perftest_that_cannot_use_this_nodes_gpus_blames_no_node(site, on, behaviour, reason):
    """A GB200 has dma-buf and no module for peer memory."""
    on("gb200", unregistered={"mlx5_0": ["peer memory"]}, **behaviour)
    result = measure(site, "mlx5_0", memory="gpu")
    assert (result.status, result.health) == ("not run", ())
    assert reason in result.reason
