"""The estimates against closed forms, and the time limits that follow from them."""

import pytest

from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.site import Site

GIB = 2**30


def last_case(section, nodes=1, **expect):
    """Its expected time and its default limit, at full scale."""
    cluster = {"nodes": f"n[1-{nodes}]", "expect": {"gpus": 8} | expect}
    site = Site(parse_campaign({"scale": "full", "cluster": cluster} | section), on_slurm=False)
    case = site.cases({})[-1]
    return case.cost.seconds, site.time_limit_s(case)


def collectives(**keys):
    return {"node": {"benchmarks": "nccl-bw", "collectives": {"nodes": "all", **keys}}}


def test_products_are_bound_by_time_and_gpus_add_to_it_only_in_turn():
    """A minute and a fifth of it to settle. A GPU that is loaded with the others is only opened."""
    gemm = {"benchmarks": "gemm-flops", "precisions": "fp64", "gemm_duration": "1 min"}
    for is_at_once, (least_s, most_s) in ((True, (0, 2)), (False, (72, 80))):
        section = {"node": gemm | {"gpus_at_once": is_at_once}}
        (four_s, _), (eight_s, _) = last_case(section, gpus=4), last_case(section)
        assert four_s > 72
        assert least_s < (eight_s - four_s) / 4 < most_s


def test_the_limit_allows_for_eight_b300s_in_turn():
    """Each of seven checks is a product of side 16,384 at 1.2 TFLOP/s, beside 8 × 14 s of load."""
    _, limit_s = last_case({"node": {"benchmarks": "gemm-flops", "gpus_at_once": False}})
    assert limit_s > 8 * (7 * 2 * 2**42 / 1.2e12 + 8 * 14)


def test_an_all_to_all_takes_as_long_as_the_network_needs():
    """Each of 8 GPUs sends half of 26 calls at sizes that add up to 16 GiB."""
    sent_bits = 8 * 8 * 26 * 16 * GIB / 2
    sweep = collectives(operations="alltoall")
    seconds, limit_s = last_case(sweep, 2, rdma_ports=1, rdma_rate=100)
    assert sent_bits / 100e9 < seconds < 1.3 * sent_bits / 100e9
    assert last_case(sweep, 2, rdma_ports=8, rdma_rate=400)[0] < seconds / 5
    assert last_case(sweep, 2, rdma_ports=8, rdma_rate=400)[1] > sent_bits / 10e9  # over Ethernet
    assert limit_s >= 5 * seconds


@pytest.mark.parametrize(
    ("less", "more"),
    [
        ((collectives(), 2), (collectives(), 256)),
        ((collectives(operations="reduce"), 2), (collectives(), 2)),
        ((collectives(max_size="1 MiB"), 2), (collectives(), 2)),
        *(
            (({"mpi": keys | less}, 64), ({"mpi": keys | more}, 64))
            for keys, less, more in [
                ({"benchmarks": "imb-alltoall"}, {"ranks_per_node": 1}, {"ranks_per_node": 8}),
                ({"benchmarks": "imb-allreduce"}, {}, {"max_size": "1 GiB"}),
                ({"benchmarks": "osu-bw"}, {}, {"iterations": 10_000}),
                ({}, {"links": "sampled"}, {"links": "all-pairs"}),
                ({"links": "all-pairs"}, {"rails": "eth0"}, {}),
                ({"links": "all-pairs"}, {}, {"link_size": "64 MiB"}),
            ]
        ),
    ],
)
def test_more_ranks_sizes_operations_or_rails_take_longer(less, more):
    assert 1.3 * last_case(*less)[0] < last_case(*more)[0]


@pytest.mark.parametrize("gpus", [0, 1, 8])
@pytest.mark.parametrize(
    ("section", "minutes"),
    [
        ({"node": {"benchmarks": "cudnn-function"}}, 40),
        ({"node": {"benchmarks": "ib-loopback"}}, 55),
        ({"node": {"benchmarks": "resnet50", "models": {"modes": "device"}}}, 75),
        (collectives(max_size="1 KiB"), 40),
        ({"mpi": {"benchmarks": "imb-allreduce"}}, 20),
        ({"mpi": {"links": "sampled"}}, 26),
    ],
)
def test_a_limit_is_never_shorter_than_its_floor_on_any_hardware(section, minutes, gpus):
    assert last_case(section, 2, gpus=gpus)[1] >= 60 * minutes
