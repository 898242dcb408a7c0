"""Which files each host evicts, and what the label says of a file system's own cache."""

from types import SimpleNamespace

import pytest

from seatrial.analysis.storage import unproven_eviction
from seatrial.core.files import write_whole
from seatrial.core.system.own_cache import own_cache
from seatrial.suites.storage.checkpoint.metrics import restored_ranks
from seatrial.suites.storage.training.cache import CacheControl
from seatrial.suites.storage.training.schedule import Schedule
from seatrial.suites.storage.training.sizing import steps_per_epoch
from seatrial.suites.storage.training.workloads import workload
from tests.rigs.site import training


@pytest.mark.parametrize(
    ("model", "per_file", "files", "most_opens"),
    [
        ("cosmoflow", 1, 1280, 1280),
        ("unet3d", 1, 1280, 1280),
        ("resnet50", 50, 100, 100 + 64),  # Two ranks may each read a part of one file.
        ("unet3d", 50, 40, 16 * 40),  # Every host reads from every file.
    ],
)
def test_a_host_evicts_all_that_it_reads_and_little_else(model, per_file, files, most_opens):
    hosts, local = 16, 4
    params = {"dataset.num_samples_per_file": per_file, "reader.batch_size": 2}
    chosen = workload(model, "h100", "smoke", params)
    schedule, opens = Schedule(chosen, files, steps_per_epoch(chosen, hosts * local, files)), 0
    for first in range(0, hosts * local, local):
        evicted, read = [], set()
        for rank in range(first, first + local):
            world = SimpleNamespace(rank=rank, local_rank=rank - first, local_size=local)
            evicted += CacheControl("evict", None, schedule, world)._indices(1, "seed")
            for reader in range(schedule.readers):
                read |= {extent.file for extent in schedule.extents(rank, reader, "seed")}
        assert read <= set(evicted)
        opens += len(evicted)
    assert opens <= most_opens


@pytest.mark.parametrize(
    ("kind", "options", "buffered", "direct"),
    [
        ("gpfs", "rw", True, False),
        ("zfs", "rw", True, True),
        ("fuse.daos", "rw", True, True),
        ("nfs4", "rw,fsc", True, False),
        ("nfs4", "rw,nofsc", False, False),
        ("lustre", "rw,flock", False, False),
    ],
)
def test_some_file_systems_have_a_cache_of_their_own(kind, options, buffered, direct):
    found = [own_cache({"type": kind, "options": options}, direct=x) for x in (False, True)]
    assert list(map(bool, found)) == [buffered, direct]


@pytest.mark.parametrize(("kind", "is_said"), [("gpfs", True), ("xfs", False)])
@pytest.mark.parametrize("is_a_search", [False, True])
def test_an_eviction_that_the_first_release_claimed_is_doubted_too(
    site, kind, is_said, is_a_search
):
    case = SimpleNamespace(
        spec=SimpleNamespace(folder="storage/old", settings={}, is_set=False),
        label="storage/old",
        details={} if is_a_search else {"file_system": {"type": kind}},
        all=lambda _: [SimpleNamespace(conditions={"cache": "evicted"})],
    )
    if is_a_search:
        step = site.measure(site.size(training())["datasize"])
        step = step.model_copy(update={"details": {"file_system": {"type": kind}}})
        write_whole(site.results / "storage/old/steps/probe-1/result.json", step.text())
    said = unproven_eviction(SimpleNamespace(measured=lambda _: [case], folder=site.results))
    assert ("unproven in 1 storage case, such as storage/old" in said) == is_said


@pytest.mark.parametrize(
    ("hosts", "kept"), [("abab", 0), ("aabb", 0), ("abcabca", 0), ("aaabb", 1), ("aa", 2)]
)
def test_every_shard_is_restored_once_and_by_another_host_if_it_can_be(hosts, kept):
    sources = restored_ranks(hosts)
    assert sorted(sources) == list(range(len(hosts)))
    assert sum(hosts[x] == host for x, host in zip(sources, hosts, strict=True)) == kept
