import re
import shutil
import zlib

import pytest
import torch

from seatrial.core.attempts import read_attempts
from tests.rigs import mounts, needs
from tests.rigs.site import SEATRIAL, checkpointing, value
from tests.rigs.waiting import ranks_of, until


def case_of(site, *arguments, **entry):
    return site.plan(checkpointing(*arguments, **entry))["checkpointing"]


def one_rank(site, **entry):
    return case_of(site, ranks=1, **entry)


def files_of(site):
    return sorted(site.data.glob("checkpoints/*/*/*"))


@pytest.mark.parametrize(
    ("model", "ranks", "files"),
    [("llama3-1t", 1, 4), pytest.param("llama3-8b", 2, 4, marks=pytest.mark.full)],
)
def test_torch_opens_every_shard_and_no_bytes_repeat(site, model, ranks, files):
    needs.disk(site.folder)
    result = site.measure(case_of(site, model, ranks=ranks))
    paths = files_of(site)
    assert len(paths) == 2 * files
    assert {x.parent.name for x in paths} == {"global_epoch1_step1", "global_epoch1_step2"}
    blocks, size_bytes = [], 0
    for path in paths:
        for inner in torch.load(path, weights_only=True).values():
            for tensor in inner.values() if isinstance(inner, dict) else [inner]:
                assert tensor.dtype == (torch.float32 if "optim" in path.name else torch.float16)
                content = tensor.numpy().tobytes()
                blocks += [content[n : n + 16] for n in range(0, len(content) - 15, 16)]
                size_bytes += len(content)
    assert size_bytes == 2 * result.details["size_bytes"]
    assert len(set(blocks)) == len(blocks)
    assert len(zlib.compress(b"".join(blocks))) >= 16 * len(blocks)
    assert result.one("read_time").conditions["cache"] == "evicted"
    assert {m.metric: (m.role, m.better) for m in result.measurements} == {
        **dict.fromkeys(["write_time", "read_time"], ("result", "lower")),
        **dict.fromkeys(["write_rate", "read_rate"], ("result", "higher")),
        **dict.fromkeys(["rank_write_rate", "rank_read_rate"], ("detail", "higher")),
        **dict.fromkeys(["client_peak_memory", "write_harness"], ("context", "lower")),
        "client_cpu_per_gb": ("context", "lower"),
    }


@pytest.mark.full
def test_the_slowest_ranks_sync_is_timed(site):
    site.plant(
        "import time\n"
        "def slow(descriptor, real=os.fsync):\n"
        "    if 'pp_rank_1' in os.readlink(f'/proc/self/fd/{descriptor}'):\n"
        "        time.sleep(0.25)\n"
        "    real(descriptor)\n"
        "os.fsync = slow"
    )
    result = site.measure(case_of(site))
    assert min(result.one("write_time").samples) > 2 * 0.25
    rate = result.details["size_bytes"] / value(result, "write_time")
    assert value(result, "write_rate") == pytest.approx(rate)
    fast, slow = (m.value for m in result.measurements if m.metric == "rank_write_rate")
    assert fast > slow


@pytest.mark.full
def test_both_phases_go_at_the_rate_of_throttled_storage(site):
    case = case_of(site, params={"checkpoint.shrink_to": "30 MB"}, writes=1)
    backing = site.data.rename(site.folder / "backing")
    site.prefix = mounts.through_fuse(backing, site.data, "--rate", 20e6)
    result = site.measure(case)
    assert result.one("read_rate").conditions["cache"] == "unproven"  # FUSE, and one host
    for metric in ("write_rate", "read_rate"):
        assert 0.8 * 20e6 < value(result, metric) < 1.02 * 20e6


@pytest.mark.full
def test_a_shard_larger_than_a_ranks_memory_is_streamed(site):
    result = site.launch(one_rank(site, params={"checkpoint.shrink_to": "400 MB"}, writes=1))
    largest_bytes = max(x.stat().st_size for x in files_of(site))
    assert value(result, "client_peak_memory") < 200e6 < largest_bytes


def test_the_phases_run_apart_and_the_second_finds_any_damage(site):
    read = one_rank(site, writes=0)
    assert re.search(r"step1/\w+.pt is missing. Run the write phase", site.refusal(read))
    written = site.measure(one_rank(site, reads=0))
    assert not [m for m in written.measurements if "read" in m.metric]
    before = [path.stat().st_mtime_ns for path in files_of(site)]
    assert len(site.measure(read).one("read_time").samples) == 2
    assert [path.stat().st_mtime_ns for path in files_of(site)] == before
    (read / "result.json").unlink()

    path = files_of(site)[-1]
    content = path.read_bytes()
    path.write_bytes(content[:100_000] + bytes([content[100_000] ^ 1]) + content[100_001:])
    error = site.error(read)
    assert f"{path} is corrupt" in str(error)
    assert error.defect.kind == "wrong result"
    path.write_bytes(files_of(site)[1].read_bytes())  # the same shard of another step
    assert f"{path} is corrupt" in site.refusal(read)
    path.write_bytes(content[:-1])
    error = site.error(read)
    assert f"{path} has {len(content) - 1:,} bytes" in str(error)
    assert not error.defect


def test_a_run_replaces_our_checkpoints_and_nobody_elses(site):
    site.measure(one_rank(site, writes=3))
    first = files_of(site)[0]
    shutil.copy(first, first.with_name("zero_pp_rank_1_mp_rank_0_model_states.pt"))  # of more ranks
    (theirs := files_of(site)[-1]).unlink()
    torch.save({"real": torch.ones(3)}, theirs)
    ours = files_of(site)
    assert f"did not write {theirs}" in site.refusal(one_rank(site, writes=3))
    assert files_of(site) == ours
    site.measure(one_rank(site))  # It leaves the third step's folder alone.
    assert files_of(site)[4:] == [theirs]


@pytest.mark.full
def test_too_little_space_is_refused_before_anything_is_written(site):
    case = case_of(site)
    script = '"$@"; status=$?; echo "left: $(ls -A "$0")."; exit $status'
    site.prefix = [*mounts.small_disk(site.data, "size=3m"), "sh", "-c", script, str(site.data)]
    output = site.run(*SEATRIAL, "measure", case, fails=True)
    assert "Not enough free space for 8 files" in output
    assert "left: ." in output


@pytest.mark.full
def test_checkpoints_in_memory_are_labelled_and_invalid(site):
    case = one_rank(site)
    site.prefix = mounts.small_disk(site.data, "size=8m")
    result = site.measure(case)
    assert result.one("read_rate").conditions["cache"] == "resident"
    faults = [x["text"] for x in result.details["rules"]["reasons"] if x["division"] == "INVALID"]
    assert sum("tmpfs" in text or "stayed in" in text for text in faults) == 2


@pytest.mark.full
def test_a_disk_that_fills_up_fails_the_case_and_the_next_attempt_recovers(site):
    case = case_of(site)
    backing = site.data.rename(site.folder / "backing")
    site.prefix = mounts.through_fuse(backing, site.data, "--capacity", 3e6)
    assert re.search(r"step2/\w+.pt: No space left", site.refusal(case))
    site.prefix = mounts.bound(backing, site.data)
    assert site.measure(case).status == "measured"


@pytest.mark.full
def test_a_dead_rank_fails_the_case(site):
    case = case_of(site, params={"checkpoint.time_between_checkpoints": 1})
    run = site.start(*SEATRIAL, "measure", case, "--out", case)
    until(lambda: files_of(site))
    ranks_of(run)[-1].kill()
    site.finish(run, fails=True)
    assert read_attempts(case)[-1].status == "failed"
    assert not (case / "result.json").exists()


@pytest.mark.full
def test_with_a_rank_shift_each_rank_restores_another_hosts_shards(site):
    site.plant(
        "from seatrial.suites.storage.checkpoint import metrics, transfer\n"
        "metrics.restored_ranks = lambda _, real=metrics.restored_ranks: real(['a', 'b'])\n"
        "def spy(self, path, shard, real=transfer.Restorer.read):\n"
        "    from mpi4py import MPI\n"
        "    open(f'read{MPI.COMM_WORLD.rank}', 'a').write(path.name + ' ')\n"
        "    return real(self, path, shard)\n"
        "transfer.Restorer.read = spy"
    )
    params = {"checkpoint.recovery_rank_shift": True, "model.parallelism.zero_stage": 1}
    result = site.measure(case_of(site, params=params, writes=1))
    assert (site.folder / "read0").read_text() == "zero_pp_rank_1_mp_rank_0_optim_states.pt "
    assert (site.folder / "read1").read_text().startswith("model_0_model_states.pt ")
    assert any("restored shards of their own host" in x for x in result.warnings)


def test_direct_checkpoints_are_whole_and_leave_nothing_in_the_page_cache(site):
    needs.disk(site.folder)
    params = {"reader.odirect": True, "checkpoint.shrink_to": "30 MB"}
    site.plant("os.posix_fadvise = lambda *_: None")  # so that nothing evicts them
    result = site.measure(one_rank(site, params=params, writes=1))
    assert result.one("read_rate").conditions["cache"] == "evicted"
