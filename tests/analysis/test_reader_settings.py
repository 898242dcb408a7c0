"""The verdict on a sweep of which some points miss their AU floor."""

import pytest

from seatrial.cli.main import main
from seatrial.report.main_results import main_results
from tests.rigs.fleets import edited, verdict_of
from tests.rigs.showcase.sweeps import LUSTRE, NFS, write_storage

THREADS, BATCH = "reader.read_threads", "reader.batch_size"
UNET = {"model": "unet3d", "accelerator": "h100", "accelerators": 2, "runs": 1}
SWEPT = {"params": {THREADS: [1, 8]}}
SLOW = 0.02  # 1.5 GB/s, where one h100 asks for 3.2


def by_threads(_, workload):
    return SLOW if workload[THREADS] == 1 else 1


def written(folder, *entries, speed=by_threads, data_dir=LUSTRE):
    section = {"data_dir": data_dir, "training": [UNET | x for x in entries]}
    return write_storage(folder, section, speed)


def floors(folder):
    verdict = verdict_of(folder)
    own = (x for x in verdict.findings if x.expected_is == "the AU floor")
    return [verdict.effect(x) for x in own]


@pytest.mark.parametrize(("more", "count"), [({}, 1), ({"runs": 2}, 2), ({"cache": "warm"}, 1)])
def test_a_poor_reader_setting_only_warns_where_another_holds(tmp_path, capsys, more, count):
    assert floors(written(tmp_path, SWEPT | more)) == ["accept"] * count
    main(["verdict", str(tmp_path)])
    assert "With read_threads=8, the same storage holds it" in (said := capsys.readouterr().out)
    assert "Storage set the limit" not in said
    assert not any(x.is_at_fault for x in main_results(verdict_of(tmp_path).results, []))


def test_so_does_a_search_that_feeds_no_accelerator(tmp_path):
    search = SWEPT | {"accelerators": "search", "runs": None}
    assert floors(written(tmp_path, search)) == ["accept"]


@pytest.mark.parametrize(
    ("entries", "speed", "effects"),
    [
        ([SWEPT], lambda *_: SLOW, ["reject"] * 2),
        ([SWEPT], lambda _, x: SLOW if x[THREADS] == 1 else None, ["reject"]),
        ([{"params": {THREADS: x}} for x in (1, 8)], by_threads, ["reject"]),
        ([{"params": {THREADS: 1}}, SWEPT], by_threads, ["reject"]),
        ([SWEPT, {"params": {THREADS: 1}}], by_threads, ["reject"]),
        ([{"params": {BATCH: [7, 2]}}], lambda _, x: SLOW if x[BATCH] == 7 else 1, ["reject"]),
        ([{"accelerators": [1, 4]}], lambda *_: 0.08, ["reject"]),
    ],
)
def test_it_rejects_unless_its_own_entry_carries_the_same_load(tmp_path, entries, speed, effects):
    assert floors(written(tmp_path, *entries, speed=speed)) == effects


def test_one_file_system_does_not_vouch_for_another(tmp_path):
    def speed(folder, workload):
        return SLOW if folder == NFS else by_threads(folder, workload)

    written(tmp_path, SWEPT, speed=speed, data_dir=[LUSTRE, NFS])
    assert floors(tmp_path) == ["accept", "reject", "reject"]


def test_nor_does_a_point_that_read_from_the_page_cache(tmp_path):
    cases = verdict_of(written(tmp_path, SWEPT)).results.cases
    (held,) = (x for x in cases if x.variant.swept == {THREADS: 8})
    with edited(tmp_path, held.spec.folder) as result:
        for measurement in result["measurements"]:
            measurement["conditions"]["cache"] = "resident"
    assert floors(tmp_path) == ["reject"]
