import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.errors import SeatrialError
from seatrial.suites.storage.checkpoint.models import LLAMAS, checkpoints
from seatrial.suites.storage.checkpoint.shards import sharding
from seatrial.suites.storage.formats.torchsave import tensors


def shards_of(model, ranks, scale="full"):
    return sharding(model, checkpoints(model, scale, {}), ranks)


def test_llama3_8b_has_its_published_number_of_parameters():
    shards = shards_of("llama3-8b", 8)
    model = [x for rank in range(8) for x in tensors(shards.shards(rank)[0].state)]
    assert sum(tensor.elements for tensor in model) == 8_030_261_248


@given(st.sampled_from(list(LLAMAS)), st.integers(1, 70))
def test_no_two_ranks_write_one_file_and_the_total_is_their_sum(model, count):
    ranks = count if count > 4 else count * LLAMAS[model].ranks_per_replica
    if ranks > LLAMAS[model].ranks:
        ranks -= ranks % LLAMAS[model].ranks_per_replica
    shards = shards_of(model, ranks)
    files = [shard for rank in range(ranks) for shard in shards.shards(rank)]
    assert shards.total == (len({x.name for x in files}), sum(x.size_bytes for x in files))


def test_every_layer_of_a_pipeline_is_written_once_by_each_tensor_rank():
    shards = shards_of("llama3-405b", 512)
    names = [shard.name for rank in range(512) for shard in shards.shards(rank)]
    layers = sorted(int(x[6:].split("-")[0]) for x in names if x.startswith("layer_"))
    assert layers == sorted([*range(126 + 3)] * 8)
    assert names[0] == "layer_0-model_0_model_states.pt"
    assert names[-1] == "zero_pp_rank_1_mp_rank_255_optim_states.pt"


@pytest.mark.parametrize("model", LLAMAS)
def test_smoke_scale_has_the_same_files_in_under_half_a_gigabyte(model):
    smoke, full = shards_of(model, 2, "smoke"), shards_of(model, 2)
    assert [x.name for x in smoke.shards(1)] == [x.name for x in full.shards(1)]
    assert smoke.total.size_bytes == pytest.approx(480e6, rel=0.001)


def test_ranks_that_make_no_whole_replica_are_refused():
    with pytest.raises(SeatrialError, match="Use 512 or 768"):
        shards_of("llama3-405b", 520)


def changed(ranks, **parallelism):
    params = {f"model.parallelism.{key}": value for key, value in parallelism.items()}
    return sharding("llama3-8b", checkpoints("llama3-8b", "full", params), ranks)


def names_of(shards, rank):
    return [shard.name.removesuffix("_states.pt") for shard in shards.shards(rank)]


def test_parallelism_decides_which_rank_writes_which_files():
    split = changed(8, tensor=2)
    assert (split.mode, split.replicas) == ("default", 4)
    assert names_of(split, 5) == [f"zero_pp_rank_2_mp_rank_1_{x}" for x in ("model", "optim")]
    first = changed(8, zero_stage=1)
    assert names_of(first, 0) == ["model_0_model", "zero_pp_rank_0_mp_rank_0_optim"]
    assert names_of(first, 1) == ["zero_pp_rank_1_mp_rank_0_optim"]
    assert first.shards(0)[0].size_bytes == 2 * 8_030_261_248
    piped = changed(8, zero_stage=2, pipeline=4)
    assert names_of(piped, 1)[:-1] == [f"layer_{x}-model_1_model" for x in range(9, 17)]


def test_a_given_number_of_replicas_is_kept():
    wide = changed(8, data=16)
    assert wide.mode == "subset"
    assert wide.total.size_bytes == pytest.approx(112_425_623_552 / 2, rel=1e-4)
    assert changed(16, data=-1).replicas == 16
    with pytest.raises(SeatrialError, match="data is 8, which makes 8 ranks, and the run has 16"):
        changed(16, data=8)


def test_datatypes_set_the_bytes_of_a_parameter():
    params = {"model.model_datatype": "FP32", "model.optimizer_datatype": "bf16"}
    weights, state = sharding("llama3-8b", checkpoints("llama3-8b", "full", params), 8).shards(0)
    own = 8_030_261_248 // 8
    assert (weights.size_bytes, state.size_bytes) == (4 * own, 2 * 3 * (own + 5 * 4096))
