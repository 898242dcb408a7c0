"""gpu-copy-bw among stand-ins whose memory is the CPU's. No figure is a GPU's."""

import itertools
import time
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import pytest
import torch

from seatrial.campaign.settings import parse_campaign
from seatrial.core.errors import Defect, SeatrialError
from seatrial.core.system import sysfs
from seatrial.core.system.devices import Device
from seatrial.suites.node.declared import metrics_of
from seatrial.suites.node.memory import buffers, copies, lanes
from seatrial.suites.node.recorder import outcome_of
from tests.rigs.fleets import add_case, fleet, names, verdict_of
from tests.rigs.site import assert_declared, cases_of

kernel = pytest.importorskip("seatrial.suites.node.memory.kernel")
WORDS, LOOPS = 250, 10
GPUS = [Device("cpu", f"gpu{x}", "stand-in", torch.device("cpu")) for x in range(3)]


@pytest.fixture
def measure(monkeypatch):
    def words(*_):
        return torch.empty(WORDS, dtype=torch.int32)

    def copy_all(pairs):
        for target, source in pairs:
            target.copy_(source)

    monkeypatch.setattr(buffers, "on_gpu", words)
    monkeypatch.setattr(buffers, "pinned", lambda cpus: nullcontext(words()))
    monkeypatch.setattr(sysfs, "numa_cpus", lambda: {0: frozenset()})
    monkeypatch.setattr(
        copies, "_movers", lambda _: dict.fromkeys(("dma", "sm"), torch.Tensor.copy_)
    )
    monkeypatch.setattr(kernel, "copier", lambda handle, pairs: partial(copy_all, pairs))
    monkeypatch.setattr(torch.cuda, "can_device_access_peer", lambda a, b: True)
    return lambda gpus=GPUS: outcome_of(copies.gpu_copy_bw(gpus, "n1", "smoke"))


def test_each_rate_is_all_its_bytes_over_the_whole_time(measure, monkeypatch):
    launch, launches = lanes._launch, []
    monkeypatch.setattr(lanes, "_launch", lambda *x: launches.append(launch(*x)))
    ticks = itertools.count()  # The timed loops take a second, and a reading next to nothing.
    monkeypatch.setattr(time, "perf_counter", lambda: len(launches) + 1e-9 * next(ticks))
    outcome = measure()
    copied = {(m.part, m.metric): m.value * 1e9 / (4 * WORDS * LOOPS) for m in outcome.measurements}
    expected = {
        ("gpu1", "cpu_and_gpu1_by_sm_under_numa0_bw"): 2,
        ("gpu0", "gpu0_and_gpu2_write_by_dma_bw"): 2,
        ("gpu1", "gpu1_and_gpu2_read_by_sm_bw"): 2,
        ("gpu2", "gpu2_to_gpu_all_write_by_sm_bw"): 2,
        ("gpu2", "gpu_all_to_gpu2_write_by_sm_bw"): 2,
        ("", "gpu_all_to_gpu_all_write_by_sm_bw"): 2,
        ("", "cpu_to_gpu_all_by_dma_bw"): 3,
        ("", "cpu_and_gpu_all_by_dma_bw"): 6,
        ("gpu1", "shared_gpu1_to_cpu_by_dma_bw"): 1,
        ("gpu1", "shared_cpu_and_gpu1_by_dma_bw"): 2,
    }
    assert {key: copied[key] for key in expected} == pytest.approx(expected)
    spec = cases_of(parse_campaign({"node": {"benchmarks": "gpu-copy-bw"}}))[-1].spec
    assert_declared(outcome.measurements, metrics_of(spec))


def test_gpus_without_peer_access_still_share_the_host(measure, monkeypatch):
    monkeypatch.setattr(torch.cuda, "can_device_access_peer", lambda a, b: False)
    outcome = measure()
    assert {"cpu_to_gpu_all_by_dma_bw"} <= (metrics := {m.metric for m in outcome.measurements})
    assert not any("write" in metric for metric in metrics)
    assert "copies to all peers: some GPUs have no peer access." in outcome.details["not_run"]


@pytest.mark.parametrize(
    ("broken", "part"),
    [
        ({("gpu1", "cpu")}, "gpu1"),
        ({("gpu0", "gpu2")}, ""),
        ({("gpu0", "gpu2"), ("gpu1", "gpu2")}, "gpu2"),
    ],
)
def test_wrong_data_blames_only_a_gpu_that_it_singles_out(measure, monkeypatch, broken, part):
    by_kernels = lanes._by_kernels

    def lossy(listed):
        if broken <= {x.ends for x in listed}:
            listed = [
                x._replace(target=x.target[1:], source=x.source[1:]) if x.ends in broken else x
                for x in listed
            ]
        return by_kernels(listed)

    monkeypatch.setattr(lanes, "_by_kernels", lossy)
    with pytest.raises(SeatrialError, match="differ: 1 from gpu") as caught:
        measure()
    assert caught.value.defect == Defect("wrong result", ("n1",), part)


def test_each_kernel_is_prepared_and_launched_on_the_gpu_that_copies(measure, monkeypatch):
    """Triton takes the selected GPU, which may have no access to the buffers of two others."""
    gpus = [replace(x, handle=torch.device("cpu", index)) for index, x in enumerate(GPUS)]
    copier, selected, seen = kernel.copier, [], []
    monkeypatch.setattr(Device, "select", lambda device: selected.append(device.handle))

    def watched(handle, pairs):
        seen.append((handle, selected[-1]))
        return lambda: (seen.append((handle, selected[-1])), copier(handle, pairs)())

    monkeypatch.setattr(kernel, "copier", watched)
    measure(gpus)
    assert set(seen) == {(x.handle, x.handle) for x in gpus}


@pytest.mark.parametrize(("count", "named"), [(1, "gpu0"), (3, "gpu0 or gpu1 or gpu2")])
def test_an_error_names_every_gpu_that_was_copying(measure, monkeypatch, count, named):
    launch = lanes._launch

    def failing(queues, loops):
        if len({queue.worker for queue in queues}) == count:
            raise RuntimeError("unspecified launch failure")
        launch(queues, loops)

    monkeypatch.setattr(lanes, "_launch", failing)
    with pytest.raises(SeatrialError, match=f"^{named} of n1 failed"):
        measure()


@pytest.mark.parametrize("count", [1, 9])
def test_a_switch_that_every_node_has_blames_none_but_a_slower_one_shows(measure, tmp_path, count):
    """gpu0 and gpu1 share an uplink by design. In the last of nine nodes, that one is slow."""
    shape, nodes = measure().measurements, names(count)
    fleet(tmp_path, nodes=count)

    def rate(m, node):
        is_shared = m.metric.startswith("shared_") and m.part != "gpu2"
        is_slow = node == "gpu0009" and (is_shared or ("cpu" in m.metric and not m.part))
        return (25 if is_shared else 50) * (0.5 if is_slow else 1)

    for node in nodes:
        own = [m.model_dump() | {"node": node, "value": rate(m, node)} for m in shape]
        add_case(tmp_path, f"node/copies-{node}", [node], own, subject="node")
    found = [x for x in verdict_of(tmp_path).findings if "copies" in x.source]
    assert [(x.node, x.parts) for x in found] == [("gpu0009", ("gpu0", "gpu1"))] * (count > 1)
