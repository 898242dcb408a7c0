"""Loading several devices together, with threads and simulated clocks. No figure is a GPU's."""

import threading
import time
from types import SimpleNamespace

import pytest
import torch

from seatrial.core.errors import Defect, SeatrialError
from seatrial.core.system.devices import Device
from seatrial.suites.node import clock, per_device, precisions, work
from seatrial.suites.node.compute import gemm
from seatrial.suites.node.in_step import InStep
from seatrial.suites.node.load import Loader, Span
from seatrial.suites.node.per_device import at_once
from seatrial.suites.node.precisions import PRECISIONS
from seatrial.suites.node.recorder import Recorder
from seatrial.suites.node.specs import Gemm

DEVICES = [Device("cpu", f"gpu{x}", "stand-in", torch.device("cpu")) for x in range(3)]
GPU = Device("cuda", "gpu0", "simulated", torch.device("cuda", 0))


@pytest.fixture(autouse=True)
def _ieee_afterwards():
    yield
    PRECISIONS["fp32"].select()


class SimulatedGpu:
    """A queue of kernels beside the host's clock."""

    def __init__(self, monkeypatch, kernel_s, launch_s=lambda number: 20e-6):
        self.kernel_s, self.launch_s = kernel_s, launch_s
        self.host_s = self.free_s = self.idle_s = 0.0
        self.launches = 0
        monkeypatch.setattr(clock, "mark", self.mark)

    def launch(self):
        self.launches += 1
        self.host_s += self.launch_s(self.launches)
        if self.launches > 1:
            self.idle_s += max(self.host_s - self.free_s, 0)
        self.free_s = max(self.free_s, self.host_s) + self.kernel_s(self.free_s)

    def mark(self, device):
        at_s = max(self.free_s, self.host_s)
        return SimpleNamespace(
            at_s=at_s,
            query=lambda: at_s <= self.host_s,
            synchronize=lambda: setattr(self, "host_s", max(self.host_s, at_s)),
            elapsed_time=lambda end: 1e3 * (end.at_s - at_s),
        )

    def time(self, warm_up, timed):
        self.recorder = Recorder("n1", "gpu0")
        return Loader(GPU, self.recorder, InStep(["gpu0"])).time(self.launch, int, warm_up, timed)


def test_a_gpu_stays_loaded_through_the_hosts_pauses_and_settles_off_the_clock(monkeypatch):
    gpu = SimulatedGpu(
        monkeypatch,
        lambda now_s: 0.001 if now_s < 0.15 else 0.002,  # It reaches its power limit.
        lambda number: 0.05 if number % 200 == 0 else 20e-6,
    )
    times_s = gpu.time(Span(seconds=0.2), Span(seconds=1))
    assert times_s == pytest.approx([0.002] * len(times_s))
    assert sum(times_s) == pytest.approx(1, abs=0.003)
    assert (gpu.idle_s, gpu.recorder.warnings) == (0, [])


def test_a_slow_product_is_bounded_by_time_and_not_by_its_count(monkeypatch):
    gpu = SimulatedGpu(monkeypatch, lambda now_s: 7.0)
    assert gpu.time(Span(5, 0.5), Span(20, 1)) == pytest.approx([7, 7])
    assert gpu.launches <= 6


def test_a_gap_in_the_queue_is_left_out_of_the_rate(monkeypatch):
    gpu = SimulatedGpu(monkeypatch, lambda now_s: 0.01, lambda x: 0.5 if x == 40 else 20e-6)
    times_s = gpu.time(Span(1), Span(100))
    assert gpu.idle_s > 0.3
    assert max(times_s) == pytest.approx(0.01)


def test_a_host_that_cannot_keep_up_is_named(monkeypatch):
    gpu = SimulatedGpu(monkeypatch, lambda now_s: 1e-4, lambda number: 1e-3)
    gpu.time(Span(5), Span(20))
    assert "could not keep gpu0 of n1 busy" in gpu.recorder.warnings[0]


def test_no_device_starts_early_or_rests_while_another_is_timed():
    calls = {device.part: [] for device in DEVICES}

    def run(device, recorder, step):
        def kernel():
            calls[device.part].append(time.monotonic())
            time.sleep(0.02 if device.part == "gpu2" else 0.001)

        time.sleep(0.05 if device.part == "gpu1" else 0)
        Loader(device, recorder, step).time(kernel, int, Span(1), Span(3))

    at_once(DEVICES, "n1", run)
    assert min(own[1] for own in calls.values()) > calls["gpu1"][0]
    assert len(calls["gpu0"]) > len(calls["gpu2"]) == 5


def test_failures_stop_the_others_and_a_wrong_result_keeps_its_defect():
    both = threading.Barrier(2)

    def run(device, recorder, step):
        if device.part == "gpu0":
            step.keep_busy(device.part, lambda: time.sleep(0.001))
        both.wait()
        if device.part == "gpu1":
            raise RuntimeError("unspecified launch failure")
        time.sleep(0.02)
        recorder.verify(False, "it is right", "no")

    with pytest.raises(SeatrialError, match=r"n1 gpu2' failed.*gpu1 of n1 failed") as caught:
        at_once(DEVICES, "n1", run)
    assert caught.value.defect == Defect("wrong result", ("n1",), "gpu2")


def test_a_hung_neighbour_does_not_hide_a_failure(monkeypatch):
    monkeypatch.setattr(per_device, "_STOPPING_S", 0.05)
    released = threading.Event()

    def run(device, recorder, step):
        recorder.verify(device.part != "gpu1", "it is right", "no")
        released.wait(60)
        step.raise_if_stopped()

    with pytest.raises(SeatrialError, match="n1 gpu1"):
        at_once(DEVICES, "n1", run)
    released.set()


@pytest.fixture
def small_gemm(monkeypatch):
    monkeypatch.setattr(per_device, "node_devices", lambda node: (DEVICES, []))
    monkeypatch.setitem(work.GEMM_SIDES, "smoke", (32, 32))

    def measure(**settings):
        settings = Gemm(seconds=0.002, **settings)
        spec = SimpleNamespace(scale="smoke", settings_as=lambda model: settings)
        return gemm.measure(SimpleNamespace(spec=spec, node="n1"))

    return measure


@pytest.mark.parametrize("is_at_once", [True, False])
def test_each_device_computes_under_its_own_precisions_flag(monkeypatch, small_gemm, is_at_once):
    """gpu0 lacks fp32 here, and so would run ahead and turn TF32 on for the others."""
    monkeypatch.setattr(
        precisions.Precision, "is_on", lambda x, gpu: (x.name, gpu.part) != ("fp32", "gpu0")
    )
    make, seen = gemm.Product.of, []

    def watched(device, precision, side):
        made = make(device, precision, side)

        def compute():
            made.compute()
            seen.append((device.part, precision.name, torch.backends.cuda.matmul.allow_tf32))

        return gemm.Product(made.a, made.b, made.out, compute)

    monkeypatch.setattr(gemm.Product, "of", watched)
    outcome = small_gemm(precisions=("fp32", "tf32"), at_once=is_at_once)
    assert {x[1:] for x in seen} == {("fp32", False), ("tf32", True)}
    assert len(outcome.measurements) == 2 * 5
    parts = [part for part, *_ in seen]
    assert (parts != sorted(parts)) == is_at_once


def test_a_product_that_goes_wrong_only_under_sustained_load_fails(monkeypatch, small_gemm):
    make, made = gemm.Product.of, []

    def hot(device, precision, side):
        right = make(device, precision, side)
        made.append(device.part)
        if (device.part, made.count(device.part)) != ("gpu1", 2):
            return right
        return gemm.Product(right.a, right.b, right.out, lambda: right.compute()[3, 4].add_(1))

    monkeypatch.setattr(gemm.Product, "of", hot)
    with pytest.raises(SeatrialError, match="the sustained fp32 product is right on n1 gpu1"):
        small_gemm(precisions=("fp32",))


@pytest.mark.parametrize(
    ("capability", "side"), [((10, 0), 16384), ((10, 3), 4096), ((8, 9), 4096)]
)
def test_fp64_is_smaller_where_it_is_slow(monkeypatch, capability, side):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda handle: capability)
    is_slow = precisions.has_slow_fp64(GPU)
    assert work.gemm_side("fp64", "full", is_gpu=True, has_slow_fp64=is_slow) == side


@pytest.mark.parametrize("name", ["tf32", "fp32"])
def test_torchs_old_and_new_flags_for_tf32_agree(name):
    """TunableOp reads the old flags, which raise if the two differ."""
    torch.backends.cuda.matmul.allow_tf32 = name != "tf32"  # as some containers start
    PRECISIONS[name].select()
    flags = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    assert flags == (name == "tf32",) * 2
