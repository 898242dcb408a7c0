"""Why a run missed its floor. The timings follow from closed forms, in steps of 0.1 s."""

import random
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace

import pytest

from seatrial.analysis.au_floor import shortfall
from seatrial.analysis.campaign import load_results
from seatrial.analysis.storage import past_capacity
from seatrial.core.result import Outcome, Result
from seatrial.suites.storage.training import epoch, metrics
from seatrial.suites.storage.training.cache import Residency
from seatrial.suites.storage.training.histogram import Histogram
from seatrial.suites.storage.training.schedule import Schedule
from seatrial.suites.storage.training.workloads import workload
from tests.rigs.fleets import FLOOR, add_case, fleet, verdict_of
from tests.rigs.showcase import storage
from tests.rigs.showcase.campaign import Campaign

STEP_S, BATCH_BYTES = 0.1, 50_000_000  # so a rank asks for 500 MB/s
RELEASED = Path(__file__).parents[1] / "releases/format-1/results/stored/storage"


def outcome(
    steps, *, ranks=2, start_steps=2, first_s=0.2, cache="evicted", cpus=0.1,
    last_host="gpu0001", short_below=400, **lost_s,
):  # fmt: skip
    """Each rank's one epoch loses seconds at its `start`, or to `data`, `barrier` or `late`.

    The last rank alone may wait longer: for its first batch, `last_first`, or later, `last_data`.
    """
    start, data, barrier, late = (lost_s.get(x, 0) for x in ("start", "data", "barrier", "late"))
    compute_s = (steps - 1) * STEP_S
    settled_s = compute_s + data + barrier + late
    elapsed_s = first_s + STEP_S + settled_s + start
    timing = epoch.Timing(
        *(elapsed_s, cpus * elapsed_s, settled_s + start, data + start, barrier, late),
        start_s=start + (start_steps or 0) * settled_s / (steps - 1),
    )
    # All the others wait at the barrier for what only the last rank loses.
    first, alone = lost_s.get("last_first", 0), lost_s.get("last_data", 0)
    last = replace(
        timing,
        elapsed_s=elapsed_s + first + alone,
        counted_s=timing.counted_s + alone,
        data_wait_s=timing.data_wait_s + alone,
    )
    others = replace(
        last,
        counted_s=last.counted_s + first,
        data_wait_s=timing.data_wait_s,
        barrier_wait_s=barrier + first + alone,
        start_s=timing.start_s + first if start_steps else 0,
    )
    (latency := Histogram()).add([1000])
    residency = Residency(1, 1, int(cache == "warm"))
    records = [
        metrics.RankRecord(
            *(host, frozenset(range(ranks)), 1),
            *([metrics.Epoch(own, steps, steps * BATCH_BYTES, residency)], latency, latency),
        )
        for host, own in [("gpu0001", others)] * (ranks - 1) + [(last_host, last)]
    ]
    details = {"steps_per_epoch": steps, "short_epoch": steps < short_below}
    details |= {"ranks": [[asdict(x) for x in record.epochs] for record in records]}
    details |= {"longest_waits": metrics.longest_waits(records)}
    if start_steps is not None:
        details |= {"start_steps": start_steps, "short_below_steps": short_below}
    found = metrics.measurements(records, compute_s, 90, {"cache": cache})
    return Outcome(measurements=tuple(found), details=details)


def missed(steps, **more):
    spec = SimpleNamespace(ranks=more.get("ranks", 2))
    return shortfall(Result.model_construct(**dict(outcome(steps, **more)), spec=spec))


def test_the_rates_and_the_time_follow_from_the_timings():
    found = missed(501, start_steps=0, data=40, barrier=9, late=1, first_s=0.1)
    assert found.rates == "It needed 900 MB/s and got 500 MB/s."
    assert found.demand_bytes_per_s == pytest.approx(1e9)
    shares = {"computing": 50, "data_wait": 40, "barrier_wait": 9, "oversleep": 1}
    assert found.shares == pytest.approx(shares)
    assert found.epoch.first_batch_s == pytest.approx(0.1)
    assert missed(501, data=5.5) is None  # 90.09%


def test_a_rate_above_the_need_is_not_left_to_contradict_the_miss():
    found = missed(4, first_s=0, data=0.04, start_steps=0)  # 88%, and 0.4 s of work in 0.44 s
    assert "needed 900 MB/s and got 909 MB/s over all its steps, but less in" in found.rates


CAUSES = [
    ({"steps": 501, "data": 20}, "storage", "waited for data for 28.6%"),
    ({"steps": 501, "data": 20, "late": 3}, "storage", "would have missed the floor without that"),
    ({"steps": 501, "data": 20, "late": 20}, "storage", "and the client lost time too"),
    ({"steps": 501, "data": 1, "late": 20}, "client", "woke late for up to 28.2%"),
    ({"steps": 501, "data": 20, "cpus": 0.95}, "client", "used 95% of the CPUs of gpu0001"),
    ({"steps": 501, "data": 20, "cache": "warm", "cpus": 0.3}, "client", "in the page cache"),
    ({"steps": 501, "data": 20, "cache": "warm", "cpus": 0.01}, "storage", "slow to open"),
    # One mount is slow, and all the other ranks wait for it at the barrier.
    ({"steps": 501, "last_data": 20, "ranks": 64, "last_host": "b"}, "storage", "On b, rank 63"),
    ({"steps": 501, "last_first": 20, "ranks": 4}, "storage", "first batch took 15 s"),
    ({"steps": 501, "last_first": 20, "late": 2}, "storage", "rank 1 waited 20 s"),
    ({"steps": 8, "last_first": 1}, "storage", "rank 1 waited 1 s"),
    # The barrier is slow, but 50 s of steps and twice 4 s of waits for data are only 86%.
    ({"steps": 501, "data": 4, "barrier": 40}, "storage", "Storage set"),
    ({"steps": 501, "data": 0.1, "barrier": 20}, "client", "add up to only 0.3%"),
    # Each rank in turn waits for data, and holds up all the others.
    ({"steps": 501, "data": 0.4, "barrier": 20, "ranks": 64}, "storage", "the ranks in turn"),
    ({"steps": 8, "start": 0.1}, "short epoch", "up to 100.0%. It takes an epoch of 500"),
    (
        {"steps": 500, "start": 6, "start_steps": 32, "short_below": 3200},
        *("short epoch", "an epoch of 3,200 steps"),
    ),
    ({"steps": 3, "start": 0.1}, "short epoch", "too short to judge the storage"),
    ({"steps": 8, "start": 0.1, "data": 0.1}, "storage", "Storage set"),  # The later steps: 87.5%
    ({"steps": 8, "start": 0.5}, "storage", "Storage set"),  # too long for two batches
    # As an earlier release stored them. Their findings keep the kind that they had.
    ({"steps": 8, "start": 0.1, "start_steps": None}, "storage", "did not record how much"),
    ({"steps": 501, "barrier": 20, "start_steps": None}, "unknown", "held it against the storage"),
]
FINDINGS = {
    "storage": ("reject", "AU floor", "check the set-up"),
    "client": ("incomplete", "client", "measure again"),
    "short epoch": ("incomplete", "short epoch", "measure again"),
    "unknown": ("reject", "AU floor", "measure again"),
}


@pytest.mark.parametrize(("run", "limit", "words"), CAUSES)
def test_the_limit_is_what_the_evidence_singles_out(run, limit, words):
    assert (found := missed(**run)).limit == limit
    assert words in found.cause


@pytest.mark.parametrize(("limit", "run"), {limit: run for run, limit, _ in CAUSES}.items())
def test_the_finding_agrees_with_the_explanation(tmp_path, limit, run):
    content = outcome(**run).model_dump(mode="json", include={"measurements", "details"})
    folder = fleet(tmp_path, FLOOR, nodes=1)
    add_case(folder, "storage/run", ["gpu0001"], benchmark="training", **content)
    stored = Result.load(folder / "storage/run/result.json")
    verdict, why = verdict_of(folder), shortfall(stored)
    (finding,) = verdict.findings
    assert (verdict.decision, finding.kind, finding.remedy) == FINDINGS[limit]
    assert finding.text.endswith(f"below its floor of 90%. {why.rates} {why.cause}")


def test_storage_that_is_slow_throughout_is_never_excused_by_a_short_epoch():
    generator = random.Random(0)
    for _ in range(40):
        steps, share = generator.randint(4, 399), generator.uniform(0.05, 0.899)
        data_s = (steps - 1) * STEP_S * (1 / share - 1)
        found = missed(steps, data=data_s, start_steps=generator.randint(0, min(steps - 2, 8)))
        assert (found.limit, found.au) == ("storage", pytest.approx(100 * share))


@pytest.mark.parametrize("readers", [2, 4, 8])
@pytest.mark.parametrize(("share", "limit"), [(0.89, "storage"), (0.91, "short epoch")])
def test_a_start_is_excused_only_on_storage_that_holds_the_floor(readers, share, limit):
    """The readers share the storage, so their batches all arrive when the last is loaded."""
    arrived_s = readers * STEP_S / share
    found = missed(readers + 1, start=arrived_s - STEP_S, start_steps=readers)
    assert found.limit == limit


def test_a_run_of_the_first_release_is_explained():
    found = shortfall(Result.load(RELEASED / "cosmoflow-h100-x1-e6d379/result.json"))
    # A file of 10,053 bytes for each step of 1 ms, and a floor of 70%.
    assert (found.limit, found.rates) == ("client", "It needed 7.04 MB/s and got 5.68 MB/s.")


def test_a_search_is_explained_with_or_without_its_trials_results(tmp_path):
    storage.add_search(campaign := Campaign(tmp_path, []))
    campaign.write_plan()
    (search,) = (results := load_results(tmp_path)).measured("storage", "search")
    whole = past_capacity(results, search)
    shutil.rmtree(tmp_path / search.spec.folder / "steps")
    without = past_capacity(results, search)
    # 76 GB/s feed 26 accelerators to 90%, at 7 samples of 146.6 MB in 0.323 s each.
    needed = pytest.approx(0.9 * 27 * 7 * 146_600_628 / 0.323)
    assert (whole.limit, whole.needed_bytes_per_s) == ("storage", needed)
    assert sum(whole.shares.values()) == pytest.approx(100, abs=0.1)
    assert (without.rates, without.cause, without.waits) == (whole.rates, whole.cause, {})


@pytest.mark.parametrize(
    ("model", "params", "steps", "expected"),
    [
        ("unet3d", {}, 20, 2),  # Four readers take two samples each for a batch of seven.
        ("unet3d", {"reader.data_loader": "pytorch"}, 20, 4),
        ("resnet50", {}, 20, 1),
        ("cosmoflow", {}, 20, 4),
        ("cosmoflow", {}, 3, 2),
        ("cosmoflow", {}, 500, 0),
        ("cosmoflow", {"reader.read_threads": 0}, 20, 0),
    ],
)
def test_the_start_lasts_until_every_reader_has_delivered(model, params, steps, expected):
    assert Schedule(workload(model, "h100", "full", params), 1000, steps).start_steps == expected


def test_the_loop_times_the_steps_at_the_start_apart():
    clock = []  # as each step's batch arrives

    def take(step):
        clock.append(perf_counter())
        return clock[-1]

    batches, ranks = SimpleNamespace(take=take), SimpleNamespace(barrier=lambda: None)
    timing = epoch.run_epoch(batches, ranks, 6, 0.002, start_steps=2)
    assert clock[2] - clock[1] < timing.start_s < clock[3] - clock[0]
    assert timing.counted_s - timing.start_s > clock[5] - clock[3]
