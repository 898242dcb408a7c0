"""gpu-copy-bw's copies in both directions and on all GPUs at once, which show shared links."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import combinations, permutations

import torch

from seatrial.core.system import sysfs
from seatrial.core.system.devices import Device, failures_named
from seatrial.suites.node.memory import buffers
from seatrial.suites.node.memory.lanes import Lane, Rates, time_lanes
from seatrial.suites.node.recorder import Recorder
from seatrial.suites.node.work import COPY_LOOPS


@dataclass(frozen=True)
class SharedLinks:
    """A rate of one GPU has that GPU in its name, so it is compared only with other nodes' same.

    GPUs that share a PCIe switch by the board's design are then no outliers.
    """

    recorders: Mapping[Device, Recorder]
    of_node: Recorder
    ways: Sequence[str]  # dma, and sm if kernels can be compiled
    scale: str

    def measure(self) -> None:
        """Each GPU must have copied to each peer already, which makes torch enable its access."""
        devices, reaches = list(self.recorders), torch.cuda.can_device_access_peer
        for device in devices:
            self._with_the_host(device)
        if len(devices) == 1:
            return
        self._all_with_the_host()
        pairs = list(combinations(devices, 2))
        linked = [
            (a, b) for a, b in pairs if reaches(a.handle, b.handle) and reaches(b.handle, a.handle)
        ]
        for pair in linked:
            self._with_a_peer(*pair)
        if linked != pairs:
            self.of_node.skip("copies to all peers", "some GPUs have no peer access.")
        elif "sm" in self.ways:
            self._with_all_peers()

    def _with_the_host(self, device: Device) -> None:
        device.select()
        for numa, cpus in sysfs.numa_cpus().items():
            with ExitStack() as stack:
                lanes = _host_lanes(device, cpus, stack)
                for by in self.ways:
                    metric = f"cpu_and_{device.part}_by_{by}_under_numa{numa}_bw"
                    self._time(self.recorders[device], metric, lanes, by)

    def _all_with_the_host(self) -> None:
        usable, inward, outward = sysfs.numa_cpus(), [], []
        with ExitStack() as stack:
            for device, recorder in self.recorders.items():
                cpus = usable[buffers.nearest_numa(device, recorder, usable)]
                to_gpu, to_host = _host_lanes(device, cpus, stack)
                inward.append(to_gpu)
                outward.append(to_host)
            ways = {"cpu_to_{}": inward, "{}_to_cpu": outward, "cpu_and_{}": inward + outward}
            for way, lanes in ways.items():
                rates = self._time(self.of_node, f"{way.format('gpu_all')}_by_dma_bw", lanes, "dma")
                for device, recorder in self.recorders.items():
                    metric = f"shared_{way.format(device.part)}_by_dma_bw"
                    rate, size_bytes = rates.own_gb_s[device.part], lanes[0].source.nbytes
                    recorder.add(
                        metric, rate, "GB/s", "higher", role="detail", size_bytes=size_bytes
                    )

    def _with_a_peer(self, a: Device, b: Device) -> None:
        stem, writes = f"{a.part}_and_{b.part}", [_write(a, b), _write(b, a)]
        for by in self.ways:
            self._time(self.recorders[a], f"{stem}_write_by_{by}_bw", writes, by)
        if "sm" in self.ways:
            reads = [writes[0]._replace(worker=b), writes[1]._replace(worker=a)]
            self._time(self.recorders[a], f"{stem}_read_by_sm_bw", reads, "sm")

    def _with_all_peers(self) -> None:
        every = [_write(*pair) for pair in permutations(self.recorders, 2)]
        for device, recorder in self.recorders.items():
            sent, received = ([x for x in every if x.ends[end] == device.part] for end in (0, 1))
            self._time(recorder, f"{device.part}_to_gpu_all_write_by_sm_bw", sent, "sm")
            self._time(recorder, f"gpu_all_to_{device.part}_write_by_sm_bw", received, "sm")
        # As in SuperBench, this one is the rate of each GPU, at the pace of the slowest.
        metric = "gpu_all_to_gpu_all_write_by_sm_bw"
        self._time(self.of_node, metric, every, "sm", per=len(self.recorders))

    def _time(
        self, recorder: Recorder, metric: str, lanes: Sequence[Lane], by: str, per: int = 1
    ) -> Rates:
        with failures_named(_any_of(lanes), recorder.node):
            rates = time_lanes(lanes, by, *COPY_LOOPS[self.scale])
        wrong = {x.ends: count for x, count in zip(lanes, rates.wrong, strict=True) if count}
        listed = ", ".join(f"{count:,} from {a} to {b}" for (a, b), count in wrong.items())
        blamed = self._at_every_end(wrong) if wrong else recorder
        blamed.verify(
            not wrong, f"the copies of {metric} are right", f"words that differ: {listed or 0}"
        )
        size_bytes = lanes[0].source.nbytes
        recorder.add(metric, rates.total_gb_s / per, "GB/s", "higher", size_bytes=size_bytes)
        return rates

    def _at_every_end(self, wrong: Collection[tuple[str, str]]) -> Recorder:
        """The one GPU that all the wrong copies touch, or else the node."""
        common = [x for x in self.recorders.values() if all(x.part in ends for ends in wrong)]
        return common[0] if len(common) == 1 else self.of_node


def _any_of(lanes: Sequence[Lane]) -> Device:
    """Torch's error does not say which of several GPUs failed, so its message names them all."""
    parts = dict.fromkeys(end for lane in lanes for end in lane.ends if end != "cpu")
    if len(parts) == 1:
        return lanes[0].worker
    return replace(lanes[0].worker, part=" or ".join(parts), bus_id="")


def _host_lanes(device: Device, cpus: frozenset[int], stack: ExitStack) -> tuple[Lane, Lane]:
    source, target = (stack.enter_context(buffers.pinned(cpus)) for _ in range(2))
    return (
        Lane(device, buffers.on_gpu(device), source, ("cpu", device.part)),
        Lane(device, target, buffers.on_gpu(device), (device.part, "cpu")),
    )


def _write(source: Device, target: Device) -> Lane:
    return Lane(source, buffers.on_gpu(target), buffers.on_gpu(source), (source.part, target.part))
