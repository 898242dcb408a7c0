"""llama-fsdp's real steps, over gloo."""

import gc
import time
from contextlib import contextmanager
from dataclasses import astuple, replace
from types import SimpleNamespace

import pytest
import torch
from torch import distributed
from torch.utils import flop_counter

from benchmarks.bare_fsdp import Loop
from seatrial.core.errors import SeatrialError
from seatrial.core.system.devices import Device
from seatrial.core.system.garbage import without_garbage_collection
from seatrial.suites.node.distributed import Rank
from seatrial.suites.node.fsdp import measure, training
from seatrial.suites.node.fsdp.settings import FsdpRun
from seatrial.suites.node.fsdp.workload import Workload
from seatrial.suites.node.recorder import Recorder
from tests.rigs.needs import without_gpu
from tests.rigs.site import value

pytestmark = pytest.mark.full
CPU = Device("cpu", "cpu", "a CPU", torch.device("cpu"))
SMALL = Workload("llama-1m", 16, 1)


@contextmanager
def group(backend, size):
    distributed.init_process_group(backend, rank=0, world_size=size, store=distributed.HashStore())
    try:
        yield
    finally:
        distributed.destroy_process_group()


@pytest.fixture
def alone(monkeypatch):
    """One rank in this process, as on a node with one GPU."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with group("gloo", 1):
        yield Rank(CPU, Recorder("n1", "cpu"), Recorder("n1"))


def run(rank, **settings):
    usual = {"steps": 5, "seconds": 0, "model": None, "batch_size": 1, "length": 16}
    measure._measure_on(FsdpRun(**usual | settings, max_shards=128), "smoke", rank)


def layout_of(monkeypatch, devices, is_gpu):
    """`devices` has each rank's node and part."""
    members = [measure._Member(*x, 85 * 10**9, is_gpu) for x in devices]
    facts = SimpleNamespace(total_memory=0, major=9, minor=0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: facts)
    device = replace(CPU, kind="cuda" if is_gpu else "cpu")
    rank = SimpleNamespace(device=device, own=Recorder("n0"), allgather=lambda _: members)
    asked = FsdpRun(steps=5, seconds=0, model=None, batch_size=None, length=None, max_shards=128)
    return measure.lay_out(asked, "full", rank)


@pytest.mark.parametrize(("nodes", "shards"), [(1, 8), (8, 64), (1024, 128)])
def test_a_gpu_trains_the_same_at_every_count_of_nodes(monkeypatch, nodes, shards):
    devices = [(f"n{node}", f"gpu{gpu}") for node in range(nodes) for gpu in range(8)]
    layout = layout_of(monkeypatch, devices, is_gpu=True)
    assert (layout.workload, layout.shards) == (Workload("llama-8b", 4096, 1), shards)
    assert layout.precision.dtype == torch.bfloat16


def test_the_two_ranks_of_a_lone_cpu_train_what_one_of_several_does(monkeypatch):
    lone = layout_of(monkeypatch, [("n0", "cpu")] * 2, is_gpu=False)
    several = layout_of(monkeypatch, [("n0", "cpu"), ("n1", "cpu")], is_gpu=False)
    assert 2 * lone.workload.operations == several.workload.operations
    assert (lone.ranks_per_device, several.ranks_per_device) == (2, 1)


def test_the_operations_of_llama_3_8b_are_those_that_torch_counts():
    workload = Workload("llama-8b", 8192, 1)
    assert workload.operations == training.counted_operations(workload)
    # By the formula of torchtitan and PaLM's paper, which also counts the norms' weights.
    published = 6 * (8_030_261_248 - 128256 * 4096) + 12 * 32 * 32 * 128 * 8192
    assert workload.operations / 8192 == pytest.approx(published, rel=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_real_sharded_step_does_those_operations_on_fp32_master_weights(alone, dtype):
    def forward(query, key, value, *_, **__):
        return flop_counter.sdpa_flop_count(query, key, value)

    def backward(_, query, key, value, *__, **___):
        return 2 * forward(query, key, value)

    fused = {
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: forward,
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward: backward,
    }
    trainer, seen = training.Trainer(CPU, SMALL, 1, dtype), []
    trainer.model.output.register_forward_hook(lambda _, __, logits: seen.append(logits.dtype))
    with flop_counter.FlopCounterMode(display=False, custom_mapping=fused) as counter:
        trainer.train(trainer.batches(2))
    assert counter.get_total_flops() == 2 * SMALL.operations
    assert seen == [dtype] * 2
    assert {x.dtype for x in trainer.model.parameters()} == {torch.float32}


def test_the_bare_loop_trains_the_same_model_with_the_same_operations(alone):
    ours = training.Trainer(CPU, SMALL, 1, torch.float32)
    bare = Loop(CPU.handle, torch.float32, list(astuple(SMALL.shape)), 1, SMALL.length)
    assert sum(x.numel() for x in bare.model.parameters()) == SMALL.shape.parameters
    counts = []
    for step in (lambda: ours.train(ours.batches(1)), lambda: bare.tokens_per_s(1)):
        with flop_counter.FlopCounterMode(display=False) as counter:
            step()
        counts.append(counter.get_total_flops())
    assert counts[0] == counts[1] > 0


def test_one_rank_of_8192_holds_its_shard_and_no_wait_counts_as_its_own_time(monkeypatch):
    """With torch's stand-in for the other ranks, and a clock that only collectives advance."""
    pytest.importorskip("torch.testing._internal.distributed.fake_pg")
    calls = []

    def counted(name, call):
        return lambda *args, **kwargs: (calls.append(name), call(*args, **kwargs))[1]

    gathers = ("all_gather_single", "all_gather_into_tensor")
    for name in (*gathers, "reduce_scatter_single", "reduce_scatter_tensor", "all_reduce"):
        if call := getattr(distributed, name, None):
            monkeypatch.setattr(distributed, name, counted(name[:10], call))
    with group("fake", 8192):
        trainer = training.Trainer(CPU, SMALL, 64, torch.float32)
        held = sum(x.to_local().numel() for x in trainer.model.parameters())
        monkeypatch.setattr(time, "perf_counter", lambda: len(calls))
        times, _ = trainer.train(trainer.batches(3))
    assert held == SMALL.shape.parameters / 64
    assert set(calls) == {"all_gather", "reduce_sca", "all_reduce"}
    assert times == [(len(calls) / 3, 0)] * 3


def test_garbage_does_not_pile_up_in_a_long_run(alone):
    trainer = training.Trainer(CPU, SMALL, 1, torch.float32)
    trainer.train(trainer.batches(1))
    with without_garbage_collection():
        gc.collect()
        trainer.train(trainer.batches(3))
        assert gc.collect() == 0


def test_all_products_and_the_optimizer_count_as_a_rank_s_own_time(alone, monkeypatch):
    trainer, updates = training.Trainer(CPU, SMALL, 1, torch.float32), []
    trainer._optimizer.register_step_post_hook(lambda *_: updates.append(1))
    with flop_counter.FlopCounterMode(display=False) as counter:

        def clock():
            return sum(counter.flop_counts["Global"].values()) + len(updates)

        monkeypatch.setattr(time, "perf_counter", clock)
        times, _ = trainer.train(trainer.batches(2))
    assert times == [(clock() / 2, clock() / 2)] * 2


@pytest.mark.parametrize(
    ("owner", "name", "broken", "cause"),
    [
        (torch.optim.AdamW, "step", lambda *_: None, "finite and falls"),
        (torch.nn.functional, "silu", lambda x: x * torch.nan, "from nan to nan"),
        (Workload, "operations", 1, "the count of operations"),
    ],
)
def test_a_failed_check_blames_no_part(alone, monkeypatch, owner, name, broken, cause):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(SeatrialError, match=cause) as failure:
        run(alone)
    assert not failure.value.defect


def test_too_little_memory_never_gives_a_smaller_model(alone, monkeypatch):
    run(alone, model="llama-70b", length=2**20)
    assert "llama-70b: in 1 shard it needs about" in alone.joint.not_run[0]
    assert not alone.joint.measurements
    monkeypatch.setattr(measure.machine, "available_bytes", lambda: 1000)
    with pytest.raises(SeatrialError, match=r"llama-1m needs .* n1 has .* free"):
        run(alone)


@without_gpu
def test_the_slowest_rank_sets_the_rate_and_is_named(site):
    """A rank's clock ticks in each layer's forward pass, and the second's three times."""
    site.plant(
        "import time, torch\nticks, silu = [0], torch.nn.functional.silu\n"
        "def slow(x):\n    ticks[0] += 1 + 2 * torch.distributed.get_rank()\n    return silu(x)\n"
        "torch.nn.functional.silu, time.perf_counter = slow, lambda: ticks[0]"
    )
    result = site.measure(site.node("llama-fsdp", fsdp={"duration": "84 s"}))
    workload = replace(SMALL, length=64, batch_size=2)
    assert result.one("step_time").samples == (12_000,) * 7
    assert value(result, "throughput") == pytest.approx(2 * 64 / 12)
    assert value(result, "flops_per_gpu") == pytest.approx(workload.operations / 12e12)
    (details,) = (x for x in result.details["parts"].values() if "waited_for" in x)
    assert [(x["rank"], round(x["pace"])) for x in details["waited_for"]] == [(1, 33)]
    assert any(check.name.startswith("the loss is finite and falls") for check in result.checks)
