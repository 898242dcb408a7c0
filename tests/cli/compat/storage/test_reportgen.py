"""Figures of mlpstorage's own runs are from MLPerf Storage's published v2.0 and v3.0 results."""

import csv
import json
import math
from pathlib import Path

import pytest
import yaml

from seatrial.suites.storage.rules.ruling import note
from tests.rigs.storage_runs import checkpoints, store, store_foreign, training

REPORTGEN = "reports reportgen"
LLAMA = {"model": {"name": "llama_8b"}, "workflow": {"train": False, "checkpoint": True}}
SAVED = {
    "save_checkpoint_io_mean_GB_per_second": 19.95636475837018,
    "save_checkpoint_duration_mean_seconds": 5.2491394,
    "checkpoint_size_GB": 104.70452117919922,
}
LOADED = dict.fromkeys(SAVED, math.nan) | {
    "load_checkpoint_io_mean_GB_per_second": 20.28112649719678,
    "load_checkpoint_duration_mean_seconds": 5.198382499999999,
    "checkpoint_size_GB": 104.70452117919922,
}
UNET3D = {"model": {"name": "unet3d"}, "workflow": {"train": True}, "metric": {"au": 0.9}}
TEN = (1,) * 10
BY_TOTAL = "B/W (GiB/s) by total work over total time"


@pytest.fixture
def res(ask):
    return Path("res")


def dlio_summary(metric):
    hosts = {"num_hosts": 1, "host_cpu_count": [208], "host_memory_GB": [1134.3657836914062]}
    return {"num_accelerators": 8, "metric": metric, **hosts}


def table(folder):
    with (Path(folder) / "results.csv").open() as file:
        return list(csv.DictReader(file))


def sets(folder):
    return json.loads((folder / "sets.json").read_text())


def test_published_checkpoints_get_the_published_cells(ask, res):
    # A submission to v2.0 has the folders of v3.0's tree, and still gets v2.0's table.
    model = res / "closed/ANL/results/daos/checkpointing/llama3-8b"
    store_foreign(model / "20250626_220651", LLAMA, dlio_summary(SAVED))
    store_foreign(model / "20250626_222750", LLAMA, dlio_summary(LOADED))
    said = ask(REPORTGEN).out
    saved, loaded = table(res)
    published = {
        "benchmark_type": "checkpointing",
        "command": "",
        "model": "llama3-8b",
        "num_processes": "8",
        "parameters.model.name": "llama_8b",
        "metrics.save_checkpoint_io_mean_GB_per_second": "19.95636475837018",
        "system_info.total_cores": "208",
    }
    assert saved.items() >= (published | {"accelerator": ""}).items()
    assert float(saved["system_info.total_memory_bytes"]) == 1218015985664.0
    assert loaded["metrics.save_checkpoint_io_mean_GB_per_second"] == ""
    rate = float(loaded["total_work_over_total_time.read_bytes_per_second"])
    assert rate == pytest.approx(112_425_623_552 / 5.1983825)
    assert "as DLIO reckons: reads 21.8 GB/s (20.3 GiB/s)." in said
    assert "By total work over total time: reads 21.6 GB/s (20.1 GiB/s)." in said
    assert "2 runs went to" in said


def test_the_accelerator_comes_from_the_name_of_dlios_workload(ask, res):
    metric = {"train_au_percentage": [100, 81], "train_io_mean_MB_per_second": 300}
    metric |= {"train_throughput_samples_per_second": [2, 1]}
    metric |= {"train_throughput_mean_samples_per_second": 1.5}
    folder = store_foreign(res / "training/unet3d/run/1", UNET3D, dlio_summary(metric))
    (folder / "dlio_config/overrides.yaml").write_bytes(b"\xef\xbb\xbf- workload=unet3d_a100\r\n")
    ask(REPORTGEN)
    (row,) = json.loads((res / "results.json").read_text())
    assert (row["accelerator"], row["command"], row["rules"]) == ("a100", "run_benchmark", None)
    total, mean = row["total_work_over_total_time"], row["mean_of_epochs"]
    assert (total["au_floor_met"], mean["au_floor_met"]) == (False, True)
    assert total["read_bytes_per_second"] == pytest.approx(400 * 2**20 / 1.5)


@pytest.mark.parametrize("more", ["", "--output-dir out"])
def test_a_folder_without_a_run_is_an_error_and_gets_no_file(ask, res, more):
    (failed := res / "training/unet3d/run/1").mkdir(parents=True)
    (failed / "a_metadata.json").write_text('{"status": "failed", "cause": "The disk is full."}')
    store(res / ".mlps/trash", training(0))
    before = set(res.rglob("*"))
    errors = ask(f"{REPORTGEN} {more}", 3).errors
    assert "has no result. The disk is full." in errors
    assert "res holds no finished run" in errors
    assert set(res.rglob("*")) == before
    assert not Path("out").exists()


def test_a_run_that_lacks_a_file_costs_no_other_run_its_row(ask, res):
    (store(res, training(0)) / "dlio_config/config.yaml").unlink()
    assert "nothing was written" in ask(REPORTGEN, 6).errors
    store(res, training(0, minute=1))
    assert "1 run could not be read" in ask(REPORTGEN, 6).errors
    assert len(table(res)) == 1


def test_only_the_files_that_are_replaced_move(ask, res):
    store(res, training(0))
    (res / "logs").mkdir()
    (res / "results.csv").write_text("mine")
    ask(REPORTGEN), ask(REPORTGEN)
    assert [x.read_text() for x in res.glob("superseded/*")] == ["mine"]
    assert (res / "logs").is_dir()


def test_the_terminal_and_the_files_name_both_ways_of_reckoning(ask, res):
    """Epochs of 100 and 400 s, each of 100 s of steps at 500 MB/s."""
    folder = store(res, training(0, 300))
    said = ask(REPORTGEN).out
    assert "utilization: 40.0% (floor 90%)" in said
    assert "Read rate: 200 MB/s (page cache: evicted)" in said
    assert "total work over total time: 100 GB read at 191 MiB/s." in said
    assert "as DLIO reckons: AU 62.5%, 6.25 samples/s, 312 MB/s (298 MiB/s).\n" in said
    (row,), written = table(res), json.loads((folder / "summary.json").read_text())
    assert written["bytes_read"] == int(row["bytes_read"]) == 2 * 1001 * 50_000_000
    assert written["metric"]["train_io_mean_MB_per_second"] == pytest.approx(312.5e6 / 2**20)
    assert written["total_work_over_total_time"]["read_bytes_per_second"] == pytest.approx(200e6)
    assert float(row["total_work_over_total_time.au_percentage"]) == pytest.approx(40)
    assert float(row["mean_of_epochs.au_percentage"]) == pytest.approx(62.5)
    assert (row["accelerator"], row["num_processes"]) == ("h100", "1")


def test_an_earlier_releases_nominal_rate_gives_way_to_the_bytes_read(ask, res):
    path = store(res, training(0)) / "summary.json"
    path.write_text(json.dumps(dlio_summary({"train_io_mean_MB_per_second": 1})))
    assert "DLIO reckons" not in ask(REPORTGEN).out  # One epoch is its own mean.
    rate = table(res)[0]["metrics.train_io_mean_MB_per_second"]
    assert float(rate) == pytest.approx(500e6 / 2**20)


def test_a_floor_that_only_the_mean_meets_is_said_to_be_so(ask, res):
    written = json.loads((store(res, training(0, 24)) / "summary.json").read_text())
    said = ask(REPORTGEN).out
    assert "AU 90.3%" in said
    assert "would meet the floor, but Seatrial judges by total work over total time" in said
    assert written["metric"]["train_au_meet_expectation"] == "fail"
    assert not written[written["au_floor_judged_by"]]["au_floor_met"]
    assert written["mean_of_epochs"]["au_floor_met"]


def test_a_missed_floor_is_explained_and_a_note_is_shown(ask, res):
    store(res, training(100, reasons=[note("It prefetches far.")]))
    said = ask(REPORTGEN).out
    assert "AU is 50.0%, below its floor of 90%. It needed 450 MB/s and got 250 MB/s." in said
    assert "Time spent: 50.0% computing, 50.0% waiting for data.\n    Storage set the" in said
    assert "What to do: For a higher rate" in said
    assert "  Note: It prefetches far." in said
    assert "No parameter is changed" not in said
    assert table(res)[0]["rules.reasons"] == "It prefetches far."


def test_a_call_that_writes_and_one_that_reads_on_other_hosts_are_one_result(ask, res):
    store(res, checkpoints(TEN, TEN, minute=-60))
    wrote = store(res, checkpoints(write_s=(1, 4) * 5))
    read = store(res, checkpoints(read_s=(2,) * 10, minute=1, nodes=("node2",)))
    unread = store(res, checkpoints(write_s=TEN, minute=2))
    output = ask(REPORTGEN)
    (found,) = sets(res)
    assert (found["runs"], found["rules"]["division"]) == ([str(wrote), str(read)], "CLOSED")
    assert found["total_work_over_total_time"]["write_bytes_per_second"] == 2**33 / 2.5
    assert found["mean_of_checkpoints"]["write_bytes_per_second"] == 5 * 2**30
    assert "Score: write bandwidth 3.20 GiB/s, write duration 2.50 s, read band" in output.out
    assert f"{unread} is not counted" in output.errors


def test_writes_on_other_hosts_are_another_result(ask, res):
    for minute, node in enumerate(("node1", "node2")):
        store(res, checkpoints(TEN, TEN, minute=minute, nodes=(node,)))
    ask(REPORTGEN)
    assert [len(x["runs"]) for x in sets(res)] == [1, 1]


def test_a_set_is_the_last_five_runs_after_a_warm_up(ask, res):
    folders = [store(res, training(0, minute=n, warm_up=n < 2)) for n in range(7)]
    assert "Set of 5 runs of cosmoflow on 1 rank," in ask(REPORTGEN).out
    (found,) = sets(res)
    assert [found["warm_up"], *found["runs"]] == list(map(str, folders[1:]))
    assert found["rules"]["division"] == "CLOSED"


def supplies(watts, count):
    return {"power": {"psus_configured": [{"nameplate_power_watts": watts, "unit_count": count}]}}


DESCRIPTION = {
    "deployment": "onprem",
    "total_rack_units": 5,
    "product_nodes": [{"quantity": 2, "chassis": supplies(1200, 2)}],
    "product_switches": [{"unit_count": 1, **supplies(300, 2)}],
    "solution": {
        "availability": "preview",
        "architecture": {
            "storage_location": "remote_and_local",
            "product_API": "object",
            "benchmark_API": "file",
        },
        "capabilities": {"simultaneous_write": True, "simultaneous_read": True},
    },
}


def test_a_published_v3_tree_gets_a_row_for_each_set(ask, res):
    results, metadata = res / "closed/Acme/results", {"override_parameters": {}}
    for number, rate_mib in enumerate([1, *[44703.8281756063] * 5]):
        metric = dlio_summary({"train_io_mean_MB_per_second": rate_mib})
        folder = results / f"big/training/unet3d/run/{number}"
        store_foreign(folder, UNET3D, metric, metadata | {"accelerator": "b200"})
    for number, metric in enumerate((SAVED, LOADED)):
        folder = results / f"big/checkpointing/llama3-8b/{number}"
        store_foreign(folder, LLAMA, dlio_summary(metric), metadata)
    (systems := res / "closed/Acme/systems").mkdir()
    (systems / "big.yaml").write_text(yaml.safe_dump({"system_under_test": DESCRIPTION}))
    ask(REPORTGEN)
    saved, trained = table(results)
    assert table(results / "big/training/unet3d/run") == [trained]
    assert table(results / "big/checkpointing/llama3-8b") == [saved]
    assert list(trained).index("Seatrial - Ruling") == 55
    assert {key: cell for key, cell in trained.items() if cell} == {
        "Organization": "Acme",
        "Division": "CLOSED",
        "Benchmark Type": "training",
        "Model": "Unet3D",
        "Name": '<a href="closed/Acme/systems/big.yaml">big</a>',
        "Description": '<a href="closed/Acme/systems/big.pdf">PDF</a>',
        "Type": "Shared remote and local object",
        "Access Protocol": "POSIX",
        "Availability": "Preview",
        "RU's": "5",
        "Provisioned Power (W)": "5400",
        "Training - Accelerator Type": "b200",
        "Training - # Client Nodes": "1",
        "Training - # Simulated Accelerators": "8",
        "Training - Read B/W (GiB/s)": str(44703.8281756063 / 1024),
    }
    cells = [saved[x] for x in saved if x.startswith("Checkpointing") and saved[x]]
    assert [saved["Model"], *cells[:3]] == ["8B", "Full", "1", "8"]
    assert list(map(float, cells[3:])) == pytest.approx([19.956, 5.2491, 20.281, 5.1984], rel=1e-4)
    assert sorted(x.name for x in res.iterdir()) == ["closed"]


def test_mlpstorages_runs_with_other_parameters_are_not_averaged(ask, res):
    results = res / "closed/Acme/results"
    for threads in (2, 4):
        folder, metric = results / f"big/training/unet3d/run/{threads}", 1024 * threads
        workload = UNET3D | {"reader": {"read_threads": threads}}
        summary = dlio_summary({"train_io_mean_MB_per_second": metric})
        store_foreign(folder, workload, summary, {"override_parameters": {}})
    ask(REPORTGEN)
    assert [x["Training - Read B/W (GiB/s)"] for x in table(results)] == ["2.0", "4.0"]
    assert table(results)[0]["Seatrial - Reasons"].endswith("this has no warm-up and 1.")


def test_a_v3_tree_keeps_its_systems_apart_and_says_what_a_set_deserves(ask, res):
    results = res / "closed/Acme/results"
    for name in ("a", "b"):
        store(results / name, training(0, 300, version="v3.0"))
    (res / "mlperf-results.yaml").write_text("orgname: Acme")
    (results / "results.csv").write_text("mine")
    assert "The cells that describe a stay empty" in ask(REPORTGEN).errors
    first, second = table(results)
    assert (first["Division"], first["Seatrial - Ruling"]) == ("CLOSED", "INVALID")
    assert "needs a warm-up and 5 runs" in second["Seatrial - Reasons"]
    assert float(first["Training - Read B/W (GiB/s)"]) == pytest.approx(312.5e6 / 2**30)
    assert float(first[f"Seatrial - Read {BY_TOTAL}"]) == pytest.approx(200e6 / 2**30)
    assert [x.read_text() for x in res.glob(".mlps/superseded/**/*.csv")] == ["mine"]
    ask(f"{REPORTGEN} --systemname b --output-dir out")
    assert table("out") == [second]
    assert "no finished run of the system c" in ask(f"{REPORTGEN} --systemname c", 3).errors
    ask(f"{REPORTGEN} -rd {results}/b")  # The organization's table would lose the other system.
    assert len(table(results)) == 2
