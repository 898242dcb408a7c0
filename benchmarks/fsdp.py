"""llama-fsdp's rate beside a bare FSDP loop's. They take short turns in the same processes."""

from collections.abc import Iterator
from dataclasses import astuple
from functools import partial

from benchmarks.bare_fsdp import Loop
from benchmarks.steps import Bench
from benchmarks.table import Row, Target, in_turns
from seatrial.core.config.units import counted
from seatrial.core.execution.gpu_workers import GpuWorkers, Worker
from seatrial.core.system.machine import node_name
from seatrial.suites.node.distributed import Rank
from seatrial.suites.node.fsdp.measure import lay_out, record_rates
from seatrial.suites.node.fsdp.settings import WARM_UPS, FsdpRun
from seatrial.suites.node.fsdp.training import Trainer
from seatrial.suites.node.recorder import Recorder

# The model, the batch, the steps of a turn and the turns of a round. The smallest model shows the
# most of our own time. One GPU of 40 GB holds its model twice.
_ON_CPUS = (("llama-1m", 2, 2, 60), ("llama-30m", 2, 1, 10))
_ON_GPUS = (("llama-300m", 4, 10, 20),)


def rows(bench: Bench) -> Iterator[Row]:
    workers = GpuWorkers(node_name(), None)
    device = workers.devices[0]
    where = device.model if device.is_gpu else "the CPU"
    for model, size, steps, turns in _ON_GPUS if device.is_gpu else _ON_CPUS:
        run = FsdpRun(
            steps=steps, seconds=0, model=model, batch_size=size, length=None, max_shards=128
        )
        pairs = workers.run(partial(_pairs, run=run), turns * bench.rounds)[0]
        work = f"{model} under FSDP, {counted(len(workers.hosts), 'rank')} on {where}"
        yield Row(work, "a bare FSDP loop", "tokens/s", Target.within(0.03), pairs)


def _pairs(worker: Worker, turns: int, run: FsdpRun) -> list[tuple[float, float]]:
    device, joint = worker.device, Recorder(worker.node)
    device.select()
    with worker.joined():
        rank = Rank(device, joint, joint, worker.rank, len(worker.hosts))
        layout = lay_out(run, "full", rank)
        workload, dtype = layout.workload, layout.precision.dtype
        trainer = Trainer(device, workload, layout.shards, dtype)
        sizes = list(astuple(workload.shape))
        bare = Loop(device.handle, dtype, sizes, workload.batch_size, workload.length)

        def ours() -> float:
            joint.measurements.clear()
            record_rates(rank, layout, trainer.train(trainer.batches(run.steps))[0])
            return next(x.value for x in joint.measurements if x.metric == "throughput")

        return in_turns(ours, lambda: bare.tokens_per_s(run.steps), WARM_UPS + turns)[WARM_UPS:]
