"""The checkpoints that rank 0 writes between the epochs of a training run."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from time import perf_counter

from seatrial.core import in_use
from seatrial.core.config.units import MIB
from seatrial.core.result import Check, Measurement
from seatrial.suites.storage.checkpoint import store, transfer
from seatrial.suites.storage.checkpoint.shards import Shard
from seatrial.suites.storage.formats.torchsave import Tensor
from seatrial.suites.storage.specs import TrainingRun

_VERIFIED_BYTES = 64 * MIB


class TrainingCheckpoints:
    def __init__(
        self, run: TrainingRun, steps: int, campaign_dir: Path, rank: int, held: ExitStack
    ) -> None:
        """Checks the free space now, so that a run does not fail for it after its epochs."""
        workload = run.workload
        self._shard = Shard("model_states-0.pt", {"a": Tensor("int8", workload.checkpoint_bytes)})
        self._label = store.new_label(campaign_dir)
        self._durations_s: list[float] = []
        self._paths = {}
        if run.checkpoints and rank == 0:
            folders = {x: store.step_folder(x, steps + 1) for x in workload.checkpoint_epochs}
            size_bytes = len(folders) * transfer.file_bytes(self._shard)
            store.prepare_folders(
                run.checkpoints, folders.values(), len(folders), size_bytes, campaign_dir
            )
            root = run.checkpoints.root
            held.enter_context(in_use.using(root, campaign_dir))
            self._paths = {x - 1: root / name / self._shard.name for x, name in folders.items()}

    def after_epoch(self, epoch: int) -> None:
        if path := self._paths.get(epoch):
            writer = transfer.Writer(self._label, [self._shard], fsync=True)
            start = perf_counter()
            writer.write(path, self._shard)
            self._durations_s.append(perf_counter() - start)
            print(f"checkpoint: {self._durations_s[-1]:.2f} s", flush=True)

    def checks(self) -> Iterator[Check]:
        if files := [transfer.require_written(x, self._shard) for x in self._paths.values()]:
            transfer.evict(self._paths.values())
            compared_bytes = transfer.verify(files, _VERIFIED_BYTES)
            yield Check(
                name="the checkpoint is whole",
                evidence=f"{self._shard.size_bytes:,} bytes in {files[-1].path}; "
                f"{compared_bytes:,} were read back and compared",
            )

    def measurements(self) -> Iterator[Measurement]:
        if durations_s := tuple(self._durations_s):
            yield Measurement(
                metric="checkpoint_time",
                value=fmean(durations_s),
                unit="s",
                better="lower",
                conditions={"size_bytes": self._shard.size_bytes},
                samples=durations_s,
            )
