"""Which rank writes which tensors to which file, as DeepSpeed does. Pure arithmetic."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from seatrial.core.errors import SeatrialError
from seatrial.suites.storage.checkpoint.models import (
    MODEL_TYPE,
    OPTIMIZER_TYPE,
    Checkpoints,
    Llama,
    geometry,
)
from seatrial.suites.storage.formats.torchsave import Dtype, State, Tensor, tensors


class Shard(NamedTuple):
    name: str
    state: State

    @property
    def size_bytes(self) -> int:
        """The size of its tensors, without the zip around them."""
        return sum(tensor.size_bytes for tensor in tensors(self.state))


class Share(NamedTuple):
    files: int
    size_bytes: int


@dataclass(frozen=True)
class Sharding:
    llama: Llama
    workload: Checkpoints
    ranks: int
    fraction: float = 1  # of each tensor that is kept

    @property
    def mode(self) -> str:
        """With fewer ranks than the model trains on, only their shards are written."""
        return "subset" if self.ranks < self.llama.ranks else "default"

    @property
    def replicas(self) -> int:
        return max(self.ranks // self.llama.ranks_per_replica, self.llama.replicas)

    @cached_property
    def shares(self) -> list[Share]:
        """What each rank writes. All replicas after the first write the same amount."""
        per_replica = self.llama.ranks_per_replica
        shards = [self.shards(rank) for rank in range(min(self.ranks, 2 * per_replica))]
        first = [Share(len(own), sum(shard.size_bytes for shard in own)) for own in shards]
        return [first[min(rank, per_replica + rank % per_replica)] for rank in range(self.ranks)]

    @cached_property
    def total(self) -> Share:
        return Share(*map(sum, zip(*self.shares, strict=True)))

    def shards(self, rank: int) -> list[Shard]:
        """A rank's shards, in the order in which it writes them."""
        replica, part = divmod(rank, self.llama.ranks_per_replica)
        prefix = f"zero_pp_rank_{replica}_mp_rank_{part}"
        layers = {str(x): self._layer(x) for x in self._layers(part // self.llama.tensor_ranks)}
        if self.llama.zero_stage == 3:
            model = [Shard(f"{prefix}_model_states.pt", layers)]
        elif self.llama.stages == 1:
            model = [Shard(f"model_{part}_model_states.pt", layers)] if replica == 0 else []
        else:
            names = {x: f"layer_{x}-model_{part}_model_states.pt" for x in layers}
            model = [Shard(names[x], layer) for x, layer in layers.items() if replica == 0]
        own = self._parameters // (self.llama.ranks_per_replica * self.replicas)
        dtype = self.workload.optimizer_type or OPTIMIZER_TYPE
        optimizer = self._state(dtype, [own, 5 * self.workload.hidden] * 3)
        return [*model, Shard(f"{prefix}_optim_states.pt", optimizer)]

    @property
    def _matrices(self) -> tuple[int, int, int, int]:
        """The elements of a layer's matrices: attention in and out, feed-forward in and out."""
        model, width = self.workload, self.workload.hidden
        keys = width // model.heads * model.kv_heads
        wide = width * model.feed_forward
        return width * (width + 2 * keys), width * width, 2 * wide, wide

    @property
    def _parameters(self) -> int:
        model = self.workload
        layer = 2 * model.hidden + sum(self._matrices)
        return 2 * model.vocabulary * model.hidden + model.hidden + model.layers * layer

    def _layers(self, stage: int) -> Iterator[int]:
        """Layer 0 is the embedding. The two after the last are the head and the final norm."""
        count = self.workload.layers
        each, extra = divmod(count, self.llama.stages)
        first = 1 + stage * each + min(stage, extra)
        if stage == 0:
            yield 0
        yield from range(first, first + (each + 1 if stage < extra else each))
        if stage == self.llama.stages - 1:
            yield from (count + 1, count + 2)

    def _layer(self, number: int) -> State:
        model, split = self.workload, self.llama.tensor_ranks
        if number in (0, model.layers + 1):
            sizes = [model.vocabulary * model.hidden // split]
        elif number == model.layers + 2:
            sizes = [model.hidden]
        else:
            attend, project, widen, narrow = (size // split for size in self._matrices)
            sizes = [model.hidden, attend, project, model.hidden, widen, narrow]
        shared_by = self.replicas if self.llama.zero_stage == 3 else 1
        return self._state(model.model_type or MODEL_TYPE, [size // shared_by for size in sizes])

    def _state(self, dtype: Dtype, sizes: list[int]) -> State:
        return {
            str(number): Tensor(dtype, max(int(size * self.fraction), 1))
            for number, size in enumerate(sizes)
            if size
        }


def sharding(model: str, workload: Checkpoints, ranks: int) -> Sharding:
    llama = geometry(model, workload)
    step = llama.ranks_per_replica
    if ranks > llama.ranks and workload.fixes_replicas:
        raise SeatrialError(
            f"model.parallelism.data is {llama.replicas:,}, which makes {llama.ranks:,} ranks, and "
            f"the run has {ranks:,}. Leave it out, or use fewer ranks."
        )
    if ranks > llama.ranks and ranks % step:
        below = ranks - ranks % step
        raise SeatrialError(
            f"{ranks:,} ranks do not fit {model}, whose replicas have {step:,} ranks each. "
            f"Use {below:,} or {below + step:,}."
        )
    whole = Sharding(llama, workload, ranks)
    if not workload.shrunk_bytes:
        return whole
    return replace(whole, fraction=min(workload.shrunk_bytes / whole.total.size_bytes, 1))
