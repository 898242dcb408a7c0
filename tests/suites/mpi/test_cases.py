import os
from collections import Counter

import psutil
import pytest
from pydantic import ValidationError

from seatrial.campaign.settings import parse_campaign
from seatrial.core.benchmark import Scope
from seatrial.core.errors import SeatrialError
from seatrial.core.system.gpus import gpus_on_bus
from seatrial.suites.mpi.suite import plan
from tests.rigs import ranks


def sweep(site, name="imb-allreduce", **settings):
    return site.plan({"mpi": {"benchmarks": name, **settings}})[name]


def cases(count, **settings):
    scope = Scope("full", tuple(f"n{index}" for index in range(count)))
    return plan(parse_campaign({"mpi": settings}).mpi, scope)


def test_each_combination_is_a_case_and_pairs_take_two_nodes():
    found = cases(
        8, benchmarks="IMB_Bcast osu_bw osu-mbw-mr", nodes=[1, 4, "all"], ranks_per_node=[2, 4]
    )
    assert Counter(case.spec.benchmark for case in found)["imb-bcast"] == 6
    assert [case.spec.case for case in found[6:]] == [
        *("osu-bw-1x2", "osu-bw-2x1"),
        *(f"osu-mbw-mr-{shape}" for shape in ("1x2", "1x4", "2x2", "2x4")),
    ]


@pytest.mark.full
def test_engines_libraries_and_buffers_name_their_cases():
    other = ranks.library("openmpi")
    asked = {"engines": "native python", "libraries": "wheel openmpi", "buffers": "host gpu"}
    found = {x.spec.case: x for x in cases(1, benchmarks="osu-bw", **asked)}
    case = found[f"osu-bw-1x2-openmpi-{other.version}-python-gpu"]
    assert (len(found), case.mpi, case.gpus) == (8, other, True)


def test_verbosity_is_no_part_of_a_result():
    quiet, loud = (cases(1, benchmarks="osu-bw", verbose=x)[0] for x in (False, True))
    assert (quiet.spec, quiet.verbose, loud.verbose) == (loud.spec, False, True)


@pytest.mark.parametrize(
    ("count", "settings", "cause"),
    [
        (1, {"benchmarks": "imb-reduce", "max_size": 1000}, "not a power of two"),
        (1, {"benchmarks": "imb-reduce", "max_size": 2}, "smaller than one float32"),
        (1, {"benchmarks": "osu-mbw-mr", "ranks_per_node": 3}, "3 is odd"),
        (512, {"benchmarks": "imb-gatherv"}, "32-bit counts"),
        (1, {"benchmarks": "osu-bw", "libraries": "nowhere"}, "libraries: found no launcher"),
        (1, {"links": "all-pairs"}, "two nodes or more"),
        (4, {"benchmarks": "osu-bw", "rails": "eth0"}, "no effect without links"),
        (4, {"max_size": 8}, "give benchmarks, links or both"),
    ],
)
def test_what_cannot_be_measured_is_refused_in_planning(count, settings, cause):
    with pytest.raises((SeatrialError, ValidationError), match=cause):
        cases(count, **settings)


@pytest.mark.parametrize("count", [2, 3])
def test_a_result_has_every_size_and_names_its_conditions(site, count):
    result = site.measure(sweep(site, ranks_per_node=count, max_size="16 B"))
    found = {(m.metric, m.conditions["size_bytes"]): m for m in result.measurements}
    assert [size for metric, size in found if metric == "avg_time"] == [0, 4, 8, 16]
    least, mean, most = (found[f"{name}_time", 16] for name in ("min", "avg", "max"))
    assert len(mean.samples) == count
    assert 0 < least.value <= mean.value <= most.value == max(mean.samples)
    bandwidth = 16 / (most.value / 1e6) * 2 * (count - 1) / count
    assert found["bus_bandwidth", 16].value == pytest.approx(bandwidth)
    facts = [mean.conditions[x] for x in ("engine", "transport", "binding", "threads")]
    assert facts == ["native", "shared memory", "core", "single"]
    assert bool(result.warnings) or count <= len(os.sched_getaffinity(0))


def test_ranks_on_one_cpu_are_flagged_and_held_to_the_time_cap(site):
    site.plant("os.sched_setaffinity(0, [%d])" % min(os.sched_getaffinity(0)))  # noqa: UP031
    result = site.measure(sweep(site, "osu-latency", max_size=1))
    assert "2 ranks shared 1 CPU" in result.warnings[0]
    assert result.details["iterations"]["1"] < 10_000


@pytest.mark.full
def test_a_corrupted_receive_buffer_fails_the_case(site):
    ranks.plant(site, "corrupt", count=2048)
    assert "imb-allreduce of 8,192 bytes delivered 1 wrong byte" in site.refusal(sweep(site))


def test_buffers_that_would_not_fit_are_refused_before_any_is_made(site):
    count = 2 + int((psutil.virtual_memory().available / 2**31) ** 0.5)
    if count > 12:
        pytest.skip("it would take too many ranks to ask for all of this machine's memory")
    cause = site.refusal(sweep(site, "imb-alltoall", max_size="1 GiB", ranks_per_node=count))
    assert "The buffers need" in cause


def test_more_ranks_than_memory_holds_are_refused_before_any_starts(site):
    assert "100,000,000 ranks need" in site.refusal(sweep(site, ranks_per_node=10**8))


@pytest.mark.full
def test_gpu_buffers_without_a_gpu_are_not_run(site):
    if gpus_on_bus():
        pytest.skip("this machine has a GPU")
    result = site.measure(sweep(site, buffers="gpu"))
    assert (result.status, result.measurements) == ("not run", ())
    assert "has no GPU" in result.reason or "torch is not installed" in result.reason


@pytest.mark.full
def test_gpu_buffers_on_a_library_without_them_are_not_run(site):
    pytest.importorskip("torch")
    site.plant(
        "from seatrial.core.system import devices\n"
        "devices.node_devices = lambda node: ([devices.Device('cuda', 'gpu0', 'none', None)], [])"
    )
    result = site.measure(sweep(site, buffers="gpu"))
    assert result.status == "not run"
    assert "does not report support for CUDA buffers" in result.reason
