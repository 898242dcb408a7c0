import random
import re
from datetime import UTC, datetime, timedelta

import pytest

from seatrial.campaign.settings import parse_campaign
from seatrial.core.result import Measurement, Provenance, Result
from seatrial.core.spec import Spec
from seatrial.suites.storage.rules import divisions as rules
from seatrial.suites.storage.rules.ruling import Ruling
from seatrial.suites.storage.rules.set_result import (
    latest_checkpoint_runs,
    latest_training_runs,
    sum_up,
)
from tests.rigs.site import cases_of, checkpointing, storage, training, value

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


def run(number, values=None, au=95, late_h=0, version="v2.0", counts=None, host="a", **details):
    started = NOON + timedelta(hours=number + late_h)
    ruling = Ruling.of(version, [rules.utilization(au, 90)]).model_dump()
    usual = {"rules": ruling, "seed": number, "dataset": "/d", "files": 9, "changed_parameters": {}}
    return Result(
        spec=Spec(
            suite="storage",
            benchmark="checkpointing" if counts else "training",
            case="c",
            method=1,
            scale="full",
            nodes=["a"],
            ranks=1,
            settings=counts or {},
        ),
        provenance=Provenance(
            hosts=[host],
            started=started,
            finished=started + timedelta(minutes=59),
            command=[],
            versions={},
            fingerprints={},
        ),
        measurements=[
            Measurement(metric=metric, value=reading, unit="", better="higher")
            for metric, reading in (values or {"samples_per_second": 100 + number}).items()
        ],
        details=usual | details,
    )


def faults(outcome):
    return [x["text"] for x in outcome.details["rules"]["reasons"] if x["division"] != "CLOSED"]


def notes(outcome):
    return [x["text"] for x in outcome.details["rules"]["reasons"] if x["is_note"]]


def test_the_result_is_the_mean_of_five_runs_without_the_warm_up():
    outcome = sum_up(run(0, au=10), [run(n) for n in range(1, 6)], [NOON])
    assert value(outcome, "samples_per_second") == 103
    assert outcome.details["rules"]["division"] == "CLOSED"


@pytest.mark.parametrize(
    ("last", "text"),
    [
        (None, "this has a warm-up and 4"),
        (run(5, au=80), "Run 5: AU is 80.0%"),
        (run(5, late_h=2), "a pause of 2 h"),
        (run(5, late_h=-3), "made again later"),
        (run(5, seed=4), "6 runs used 5"),
        (run(5, files=10), "share one dataset"),
        (run(5, values={"samples_per_second": 300}), "within 5%"),
    ],
)
def test_one_broken_rule_makes_the_set_invalid(last, text):
    (fault,) = faults(sum_up(run(0), [*map(run, range(1, 5)), *filter(None, [last])], []))
    assert text in fault


def test_another_job_between_two_runs_breaks_the_set():
    between = NOON + timedelta(hours=2, minutes=59.5)
    (fault,) = faults(sum_up(run(0), [run(n) for n in range(1, 6)], [between]))
    assert "1 other or failed storage job" in fault


def test_five_runs_without_a_warm_up_are_a_result_in_v2_alone():
    """The published results of v2.0 hold five runs each, and those of v3.0 six."""
    outcome = sum_up(*latest_training_runs([run(n) for n in range(5)]), [])
    assert (faults(outcome), value(outcome, "samples_per_second")) == ([], 102)
    assert "No warm-up is on record" in notes(outcome)[0]
    outcome = sum_up(*latest_training_runs([run(n, version="v3.0") for n in range(5)]), [])
    assert faults(outcome) == ["A result needs a warm-up and 5 runs; this has a warm-up and 4."]


@pytest.mark.parametrize(
    ("hours", "warm_up", "counted"),
    [
        ([0], None, [0]),
        ([0, 1, 2], 0, [1, 2]),
        (range(8), 2, [3, 4, 5, 6, 7]),
        ([-24, *range(5)], None, [0, 1, 2, 3, 4]),
    ],
)
def test_the_latest_training_runs_of_a_folder_count(hours, warm_up, counted):
    first, runs = latest_training_runs([run(hour) for hour in hours])
    assert (first and first.details["seed"], [x.details["seed"] for x in runs]) == (
        warm_up,
        counted,
    )


@pytest.mark.parametrize(("version", "count"), [("v2.0", 0), ("v3.0", 1)])
def test_v3_allows_no_pause_that_is_longer_than_a_run(version, count):
    def short(number):
        whole = run(0, version=version, seed=number)
        started = NOON + timedelta(minutes=5 * number)
        times = {"started": started, "finished": started + timedelta(minutes=2)}
        return whole.model_copy(update={"provenance": whole.provenance.model_copy(update=times)})

    assert len(faults(sum_up(short(0), [*map(short, range(1, 6))], []))) == count


def test_v3_holds_the_warm_up_to_the_floor_too():
    warm_up, *runs = (run(n, au=95 if n else 89, version="v3.0") for n in range(6))
    assert faults(sum_up(warm_up, runs, [])) == ["Warm-up: AU is 89.0%; the least allowed is 90%."]


def test_each_version_has_its_own_score():
    values = {"samples_per_second": 884, "bytes_per_second": 120 * 2**30}
    v2, v3 = (sum_up(None, [run(0, values, version=x)], []) for x in ("v2.0", "v3.0"))
    assert v2.details["scores"] == [{"name": "throughput", "value": 884, "unit": "samples/s"}]
    assert v3.details["scores"] == [{"name": "read bandwidth", "value": 120, "unit": "GiB/s"}]


def call(number, writes, reads, time_s=2, **more):
    phases = [name for name, count in (("write", writes), ("read", reads)) if count]
    values = {f"{x}_{y}": z for x in phases for y, z in (("time", time_s), ("rate", 60 / time_s))}
    result = run(number, values, counts={"writes": writes, "reads": reads}, **more)
    ruling = Ruling.model_validate(result.details["rules"])
    ruling = ruling.and_also([] if writes and reads else [rules.ONE_PHASE])
    return result.model_copy(update={"details": result.details | {"rules": ruling.model_dump()}})


@pytest.mark.parametrize("calls", [[call(0, 10, 10)], [call(0, 10, 0), call(1, 0, 10, host="b")]])
def test_ten_writes_and_ten_reads_are_a_whole_result_in_one_call_or_two(calls):
    outcome = sum_up(None, calls, [])
    assert (faults(outcome), notes(outcome)) == ([], [])
    assert (value(outcome, "write_time"), value(outcome, "read_rate")) == (2, 30)


@pytest.mark.parametrize(
    ("calls", "text"),
    [
        ([call(0, 10, 0)], "this only writes"),
        ([call(0, 0, 10)], "this only reads"),
        ([call(1, 10, 0), call(0, 0, 10)], "read phase ran before the write phase"),
    ],
)
def test_a_result_needs_its_writes_and_then_its_reads(calls, text):
    (fault,) = faults(sum_up(None, calls, []))
    assert text in fault


@pytest.mark.parametrize(
    ("version", "gap_s", "division", "noted"),
    [
        ("v3.0", 30, "CLOSED", False),
        ("v3.0", 31, "INVALID", False),
        ("v3.0", -5, "CLOSED", True),
        ("v2.0", 7200, "CLOSED", True),
    ],
)
def test_only_v3_limits_the_time_between_the_phases(version, gap_s, division, noted):
    reader = call(0, 0, 10, version=version, late_h=(59 * 60 + gap_s) / 3600)
    outcome = sum_up(None, [call(0, 10, 0, version=version), reader], [])
    assert (outcome.details["rules"]["division"], bool(notes(outcome))) == (division, noted)


def test_checkpoint_phases_count_apart_and_a_rate_is_over_total_time():
    pairs = [(call(2 * n, 10, 0, x), call(2 * n + 1, 0, 10)) for n, x in enumerate((1, 3, 2, 2, 2))]
    outcome = sum_up(None, latest_checkpoint_runs([x for pair in pairs for x in pair]), [])
    assert (value(outcome, "write_time"), value(outcome, "write_rate")) == pytest.approx((2, 30))
    assert faults(outcome) == []


def test_checkpoint_runs_that_differ_get_a_warning_and_stay_closed():
    outcome = sum_up(None, [call(0, 10, 10, 1), call(1, 10, 10, 3)], [])
    assert faults(outcome) == []
    assert "from the mean" in outcome.warnings[0]


@pytest.mark.parametrize(
    ("calls", "version", "counted"),
    [
        ([(0, 1, 1), (1, 10, 10)], "v2.0", [1]),
        ([(-24, 10, 10), (0, 10, 0), (9, 0, 10)], "v2.0", [0, 9]),
        ([(0, 10, 0), (1, 0, 10), (2, 10, 0)], "v2.0", [0, 1]),
        ([(n, 10, 10) for n in range(7)], "v2.0", [2, 3, 4, 5, 6]),
        ([(n, 10, 10) for n in range(7)], "v3.0", [6]),
        ([(0, 10, 0), (1, 10, 0), (2, 0, 10)], "v3.0", [1, 2]),
    ],
)
def test_the_latest_checkpoint_calls_of_a_folder_count(calls, version, counted):
    runs = latest_checkpoint_runs([call(*x, version=version) for x in calls])
    assert [x.details["seed"] for x in runs] == counted


def test_any_folder_with_a_read_after_a_write_has_a_result():
    chance = random.Random(20)
    for _ in range(100):
        kinds = chance.choices([(10, 0), (0, 10), (10, 10)], k=chance.randint(1, 14))
        calls = [call(n, *kind) for n, kind in enumerate(kinds)]
        has_one = any(x[0] and y[1] for n, x in enumerate(kinds) for y in kinds[n:])
        assert (not faults(sum_up(None, latest_checkpoint_runs(calls), []))) == has_one, kinds


def planned(*checkpointing, **entries):
    entries["checkpointing"] = [{"model": "llama3-8b"} | entry for entry in checkpointing]
    cases = cases_of(parse_campaign({"scale": "full", "storage": entries}))
    return {x.spec.case: x for x in cases if x.spec.suite == "storage" and not x.prepares}


def test_full_scale_plans_the_runs_that_the_rules_require():
    names = [name.split("-")[-1] for name in planned({}, training=[training()])]
    assert names == ["warmup", "run1", "run2", "run3", "run4", "run5", "set", "run1", "set"]


def test_the_one_checkpoint_run_is_the_first_of_five():
    one, five = planned({}), planned({"runs": 5})
    assert len(five) == 6
    assert one["llama3-8b-x8-run1"].spec == five["llama3-8b-x8-run1"].spec


def test_an_entry_that_writes_and_one_that_reads_are_planned_as_one_result():
    writer, reader, summed = planned({"reads": 0}, {"writes": 0}).values()
    assert summed.needs == (writer.spec.folder, reader.spec.folder)
    assert len(planned({"reads": 0, "writes": 3}, {"writes": 0, "reads": 3})) == 2


@pytest.mark.full
def test_a_campaign_keeps_each_set_together_and_its_mean_current(site):
    campaign = storage(training(runs=2), **checkpointing(runs=2, ranks=1)["storage"])
    site.snakemake(campaign)
    for model in ("cosmoflow", "llama3"):
        reasons = site.result(f"storage/{model}*-set").details["rules"]["reasons"]
        assert "The runs are consecutive." in [reason["text"] for reason in reasons]
    before = site.stored()
    (again,) = site.results.glob("storage/cosmoflow*-run1/result.json")
    again.unlink()
    site.snakemake(campaign, again.relative_to(site.folder))
    assert re.search(r"-set[^<]*</a>.*waiting", (site.results / "report.html").read_text(), re.S)
    site.snakemake(campaign)
    changed = [name.split("-")[-1] for name, x in site.stored().items() if x != before[name]]
    assert sorted(changed) == ["run1", "set"]
    summed, runs = site.result("storage/cosmoflow*-set"), ("run1", "run2")
    each = tuple(value(site.result(f"storage/cosmoflow*-{x}"), "au") for x in runs)
    assert summed.one("au").samples == each
    assert any("not consecutive" in fault for fault in faults(summed))
