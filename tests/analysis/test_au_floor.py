"""Why a run missed its floor. The timings follow from closed forms, in steps of 0.1 s."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from seatrial.analysis.au_floor import shortfall
from seatrial.analysis.campaign import load_results
from seatrial.analysis.storage import past_capacity
from seatrial.core.result import Outcome, Result
from seatrial.suites.storage.training import epoch, metrics
from seatrial.suites.storage.training.cache import Residency
from seatrial.suites.storage.training.histogram import Histogram
from tests.rigs.fleets import FLOOR, add_case, fleet, verdict_of
from tests.rigs.showcase import storage
from tests.rigs.showcase.campaign import Campaign

STEP_S, BATCH_BYTES = 0.1, 50_000_000  # so a rank asks for 500 MB/s
RELEASED = Path(__file__).parents[1] / "releases/format-1/results/stored/storage"


def outcome(
    steps, *, ranks=2, first_s=0.2, cache="evicted", cpus=0.1, last_host="gpu0001", is_old=False,
    **lost_s,
):  # fmt: skip
    """Each rank's one epoch loses seconds to `data`, `barrier` or `late`.

    The last rank alone may wait longer: for its first batch, `last_first`, or later, `last_data`.
    """
    data, barrier, late = (lost_s.get(x, 0) for x in ("data", "barrier", "late"))
    compute_s = (steps - 1) * STEP_S
    counted_s = compute_s + data + barrier + late
    elapsed_s = first_s + STEP_S + counted_s
    timing = epoch.Timing(elapsed_s, cpus * elapsed_s, counted_s, data, barrier, late)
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
    details = {"steps_per_epoch": steps, "short_epoch": steps < 400}
    details |= {"ranks": [[asdict(x) for x in record.epochs] for record in records]}
    if not is_old:
        details |= {"longest_waits": metrics.longest_waits(records)}
    if "start_steps" in lost_s:
        details |= {"start_steps": lost_s["start_steps"]}
    found = metrics.measurements(records, compute_s, 90, {"cache": cache})
    return Outcome(measurements=tuple(found), details=details)


def missed(steps, **more):
    spec = SimpleNamespace(ranks=more.get("ranks", 2))
    return shortfall(Result.model_construct(**dict(outcome(steps, **more)), spec=spec))


def test_the_rates_and_the_time_follow_from_the_timings():
    found = missed(501, data=40, barrier=9, late=1, first_s=0.1)
    assert found.rates == "It needed 900 MB/s and got 500 MB/s."
    assert found.demand_bytes_per_s == pytest.approx(1e9)
    shares = {"computing": 50, "data_wait": 40, "barrier_wait": 9, "oversleep": 1}
    assert found.shares == pytest.approx(shares)
    assert found.epoch.first_batch_s == pytest.approx(0.1)
    assert missed(501, data=5.5) is None  # 90.09%


def test_a_rate_above_the_need_is_not_left_to_contradict_the_miss():
    found = missed(4, first_s=0, data=0.04)  # 88%, and 0.4 s of work in 0.44 s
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
    ({"steps": 8, "data": 0.1}, "storage", "Storage set"),
    # As an earlier release stored them. Their findings keep the kind that they had.
    ({"steps": 8, "data": 0.1, "is_old": True}, "storage", "lost some AU at the start"),
    ({"steps": 36, "data": 0.5, "start_steps": 2}, "client", "lost some AU at the start"),
    ({"steps": 36, "data": 1, "start_steps": 2}, "storage", "lost some AU at the start"),
    ({"steps": 501, "barrier": 20, "is_old": True}, "unknown", "held it against the storage"),
]
FINDINGS = {
    "storage": ("reject", "AU floor", "check the set-up"),
    "client": ("incomplete", "client", "measure again"),
    "unknown": ("reject", "AU floor", "measure again"),
}


@pytest.mark.parametrize(("run", "limit", "words"), CAUSES)
def test_the_limit_is_what_the_evidence_singles_out(run, limit, words):
    assert (found := missed(**run)).limit == limit
    assert words in found.cause


def test_time_that_late_ranks_lost_is_not_explained_by_slow_reads_in_turn():
    assert "in turn" not in missed(501, data=10, barrier=20, late=15).cause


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
