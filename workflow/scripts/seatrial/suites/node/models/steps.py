"""model-benchmarks: time a model's steps, on each device alone or on all of them together."""

import importlib.util
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from seatrial.core.benchmark import Job
from seatrial.core.config.units import counted
from seatrial.core.result import Outcome, Role
from seatrial.core.system.devices import node_devices
from seatrial.suites.node.clock import mark, seconds_between
from seatrial.suites.node.distributed import Rank, on_all_devices
from seatrial.suites.node.models import networks
from seatrial.suites.node.models.names import CNNS, package_of
from seatrial.suites.node.per_device import each_device
from seatrial.suites.node.precisions import PRECISIONS, fastest_fp32
from seatrial.suites.node.specs import ModelRun

if TYPE_CHECKING:  # The GPU workers import this module, and must not start MPI.
    from seatrial.core.execution.world import World

_BATCHES = 4  # distinct batches, used in rotation
_PERCENTILES = (50, 90, 95, 99, 99.9)
_MIN_WARM_UPS = 2  # The first tunes kernels and makes the optimizer's state.


@dataclass(frozen=True)
class _Sizes:
    batch_size: int
    length: int  # of a sequence
    warm_ups: int
    steps: int


_SIZES = {  # on a CPU and on a GPU
    "full": (_Sizes(8, 512, 64, 2048), _Sizes(32, 512, 64, 2048)),
    "smoke": (_Sizes(2, 16, 2, 2), _Sizes(8, 512, 8, 16)),
}


def measure(job: Job, world: "World") -> Outcome | None:
    run, scale = job.spec.settings_as(ModelRun), job.spec.scale or "full"
    package = package_of(run.model)
    is_installed = world.allgather(bool(importlib.util.find_spec(package)))
    if not all(is_installed):
        node = world.hosts[is_installed.index(False)]
        advice = "`seatrial plan` gives the command that installs it"
        return Outcome.not_run(f"{package} is not installed on {node}; {advice}.")
    sizes = _SIZES[scale][node_devices(job.node)[0][0].is_gpu]
    sizes = replace(sizes, batch_size=run.batch_size or sizes.batch_size)
    advice = f"{run.model} in {run.precision} had a batch size of {sizes.batch_size}"
    advice += "; lower node.models.batch_size."
    work = partial(_measure_on, run, sizes)
    if run.data_parallel:
        return on_all_devices(job, world, work, advice)
    return each_device(job, lambda device, own: work(Rank(device, own, own)), advice=advice)


def _measure_on(run: ModelRun, sizes: _Sizes, rank: Rank) -> None:
    device, recorder, timer = rank.device, rank.joint, _StepTimer(run, sizes, rank)
    precision = PRECISIONS[run.precision]
    if not all(rank.allgather(precision.is_on(device))):
        recorder.skip(run.precision, f"{device.model} lacks it.")
        return
    arithmetic = fastest_fp32(device) if run.precision == "fp32" else precision
    arithmetic.select()
    torch.backends.cudnn.benchmark = True
    with device.handle:
        network = networks.cast(networks.build(run.model), precision.dtype)
    shape = sizes.batch_size, sizes.length
    batches = [networks.batch(run.model, *shape, precision.dtype) for _ in range(_BATCHES)]
    if device.is_gpu:
        batches = [(inputs.pin_memory(), labels.pin_memory()) for inputs, labels in batches]
    recorder.conditions |= {"batch_size": sizes.batch_size, "precision": arithmetic.name}
    if run.model not in CNNS:
        recorder.conditions["length"] = sizes.length
    for action in run.actions:
        is_emulated = run.precision == "fp16" and run.model in CNNS and not device.is_gpu
        if is_emulated and action == "train":  # A step would take minutes.
            recorder.skip("training in fp16", "a CPU emulates a convolution's gradient.")
            continue
        times_ms = (timer.train if action == "train" else timer.infer)(network, batches)
        stem = f"pytorch-{run.model}/{run.precision}_{action}"
        rate = sizes.batch_size / fmean(times_ms) * 1e3
        recorder.add(f"{stem}_step_time", fmean(times_ms), "ms", "lower", times_ms)
        recorder.add(f"{stem}_throughput", rate, "samples/s", "higher")
        for percent in _PERCENTILES if action == "inference" else ():
            if len(times_ms) * (100 - percent) >= 99.9:  # At least one step lies above it.
                time_ms = float(np.percentile(times_ms, percent, method="inverted_cdf"))
                role: Role = "result" if percent == 50 else "detail"
                recorder.add(f"{stem}_step_time_{percent}", time_ms, "ms", "lower", role=role)


@dataclass(frozen=True)
class _StepTimer:
    run: ModelRun
    sizes: _Sizes
    rank: Rank

    def train(self, network: nn.Module, batches: list[tuple[Tensor, Tensor]]) -> list[float]:
        handle, dtype = self.rank.device.handle, PRECISIONS[self.run.precision].dtype
        model = nn.parallel.DistributedDataParallel(network) if self.run.data_parallel else network
        optimizer = networks.optimizer(self.run.model, model, dtype)
        before, rotation, losses = _digest(network), itertools.cycle(batches), []
        model.train()

        def step() -> None:
            inputs, labels = (x.to(handle, non_blocking=True) for x in next(rotation))
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(inputs), labels)
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            losses.append(loss.detach())

        times_ms = self._time_ms(step)
        optimizer.zero_grad()
        after, finite = _digest(network), int(torch.stack(losses).isfinite().sum())
        changed = sum(a != b for a, b in zip(before, after, strict=True))
        evidence = f"{finite} of {len(losses)} losses are finite, and {changed} tensors changed"
        is_sound = finite == len(losses) and changed > 0 and bool(np.isfinite(after).all())
        self.rank.joint.require(is_sound, "it trains", evidence)
        if self.run.data_parallel:
            count = len(set(self.rank.allgather(after)))
            self.rank.joint.verify(
                count == 1, "the ranks agree", f"{counted(count, 'set')} of weights"
            )
        return times_ms

    @torch.no_grad()
    def infer(self, network: nn.Module, batches: list[tuple[Tensor, Tensor]]) -> list[float]:
        handle, rotation, outputs = self.rank.device.handle, itertools.cycle(batches), []
        # Until its batch normalization has seen data, a deep network overflows fp16.
        for module in network.train().modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 1.0
        network(batches[0][0].to(handle))
        network.eval()
        times_ms = self._time_ms(
            lambda: outputs.append(network(next(rotation)[0].to(handle, non_blocking=True)))
        )
        again = [network(inputs.to(handle)).float() for inputs, _ in batches]
        errors = [(x - y).abs().max() for x, y in zip(outputs, itertools.cycle(again))]
        error = float(torch.stack(errors).max() / again[0].abs().max())
        evidence = f"{len(outputs)} differ from a rerun by {error:.1e} of the largest value"
        self.rank.own.verify(error <= 1e-2, "the outputs repeat", evidence)
        return times_ms

    def _time_ms(self, step: Callable[[], object]) -> list[float]:
        """Each timed step's time on its slowest rank. `run.seconds` limits the number of steps."""

        def steps(count: int) -> list[float]:
            times_s = []
            for _ in range(count):
                start = mark(self.rank.device)
                step()
                times_s.append(seconds_between(start, mark(self.rank.device)))
            return [1e3 * max(x) for x in zip(*self.rank.allgather(times_s), strict=True)]

        fitting = int(self.run.seconds * 1e3 / steps(_MIN_WARM_UPS)[-1])
        steps(min(self.sizes.warm_ups - _MIN_WARM_UPS, fitting // 10))
        return steps(max(2, min(self.sizes.steps, fitting)))


def _digest(network: nn.Module) -> tuple[float, ...]:
    return tuple(float(x.detach().sum(dtype=torch.float64)) for x in network.parameters())
