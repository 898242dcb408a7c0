from collections import Counter

import pytest

from seatrial.core.execution.numbering import numbering
from seatrial.core.spec import Spec
from seatrial.suites.storage.checkpoint.models import checkpoints
from seatrial.suites.storage.checkpoint.shards import sharding


def hosts_by_rank(nodes, launched, shares=None, packed=False):
    names = {"suite": "s", "benchmark": "b", "case": "c", "method": 1, "scale": None}
    spec = Spec(**names, nodes=tuple(nodes), ranks=len(launched), shares=shares, settings={})
    order = numbering(spec, launched, packed=packed)
    assert sorted(order) == list(range(len(launched)))
    return "".join(launched[x] for x in order)


@pytest.mark.parametrize(
    ("nodes", "launched", "more", "ours"),
    [
        ("abc", "aabbcc", {}, "abcabc"),
        ("ba", "aabb", {}, "abab"),  # SLURM has an order of its own.
        ("ba", "aabbb", {}, "babab"),
        ("ba", "aaab", {"shares": (1, 3)}, "baaa"),
        ("ab", "aabb", {"packed": True}, "aabb"),
        ("ab", "abab", {"packed": True}, "abab"),
    ],
)
def test_ranks_go_round_the_hosts_unless_packed_or_in_slots(nodes, launched, more, ours):
    assert hosts_by_rank(nodes, launched, **more) == ours


def test_every_host_writes_a_like_share_of_a_checkpoint_whose_first_replica_writes_more():
    shares = sharding("llama3-405b", checkpoints("llama3-405b", "full", {}), 512).shares

    def busiest_over_mean(hosts):
        written = Counter()
        for host, share in zip(hosts, shares, strict=True):
            written[host] += share.size_bytes
        return max(written.values()) * len(written) / written.total()

    in_blocks = "".join(host * 64 for host in "abcdefgh")
    assert busiest_over_mean(in_blocks) > 1.1
    assert busiest_over_mean(hosts_by_rank("abcdefgh", in_blocks)) < 1.001
