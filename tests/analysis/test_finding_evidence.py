"""Every finding's evidence is that of its own node, part and attempt."""

import json
import shlex
import shutil

import pytest

from seatrial.analysis.evidence.reproduction import from_an_archive
from seatrial.analysis.finding_evidence import evidence_of
from seatrial.core import faults
from seatrial.core.collective_search import GroupTest, Reading, Round
from seatrial.core.errors import Defect
from seatrial.core.health import MEANWHILE, HealthWarning
from seatrial.core.node_health import CampaignHealth, Event, NodeHealth
from seatrial.core.superseded import set_aside
from tests.rigs import burn_ins, searches
from tests.rigs.evidence import (
    BAD,
    CASE,
    at,
    attempted,
    bus_id,
    health_state,
    respecified,
    survey,
    with_hardware,
)
from tests.rigs.fleets import add_case, edited, names, read_again, replan, verdict_of, whole

SLOW = {"kind": "link", "rail": "a/1", "metric": "bandwidth", "unit": "B/s"}


def evidence(folder, kind="criterion", source=None, **options):
    verdict = verdict_of(folder)
    found = (x for x in verdict.findings if x.kind == kind and source in (None, x.source))
    return evidence_of(verdict, next(found), **options)


def serials(found):
    return [identity.facts.get("serial") for identity in found.hardware]


def lines(found):
    return [command.line for command in found.commands]


def wrong_result(folder, hours, case=CASE):
    defect = Defect("wrong result", (BAD,), "gpu2")
    attempted(folder, case, at(hours), "bad sum", status="failed", cause="Wrong.", defect=defect)


def inventory_again(folder, hours, generation):
    path = folder / "inventory" / BAD / "result.json"
    result = json.loads(path.read_text())
    set_aside(path)
    result["details"] |= survey(BAD, generation)
    result["provenance"]["started"] = at(hours).isoformat()
    path.write_text(json.dumps(result))


def test_a_missed_limit_has_its_readings_part_command_and_log(tmp_path):
    read_again(with_hardware(tmp_path), CASE, 1.02, 0.98)
    found = evidence(tmp_path, source=CASE)
    stored = json.loads((tmp_path / CASE / "result.json").read_text())["measurements"]
    first = next(x["value"] for x in stored if x["part"] == "gpu2")
    assert [x.value for x in found.measured.readings] == [first, first * 1.02, first * 0.98]
    assert (found.measured.expected, found.measured.median_of) == (650_000, 32)
    assert found.measured.median == pytest.approx(700_000, rel=0.01)
    assert serials(found) == ["CHASSIS-gpu0003", "SN-gpu0003-2"]
    measure = f"seatrial measure {tmp_path / CASE}/spec.json"
    assert lines(found) == [measure, f"{measure} --direct", "seatrial node gemm-flops"]
    assert found.log_end().text == "output of gemm-flops-gpu0003"
    assert json.loads(json.dumps(found.as_json()))["time"] == "2026-01-01T00:00:00+00:00"


def test_a_benchmarks_gpu_is_found_by_its_bus_id_and_not_by_its_number(tmp_path):
    gpu = evidence(with_hardware(tmp_path, slots=[7, 6, 5, 4, 3, 2, 1, 0])).hardware[1]
    assert (gpu.part, gpu.facts["serial"]) == ("gpu2", "SN-gpu0003-5")
    assert "`seatrial check` uses, it is gpu5" in gpu.note


@pytest.mark.parametrize(
    ("slots", "changes", "serial"),
    [
        ((), {}, "SN-gpu0003-2"),
        ((), {"env": {"CUDA_VISIBLE_DEVICES": "4,5,6,7"}}, None),
        ((7, 6, 5, 4, 3, 2, 1, 0), {}, "SN-gpu0003-5"),
        ((7, 6, 5, 4, 3, 2, 1, 0), {"settings": {"run": ["./xhpl"]}}, None),
    ],
)
def test_a_gpu_with_no_bus_id_gets_a_serial_only_if_its_number_is_clear(
    tmp_path, slots, changes, serial
):
    respecified(with_hardware(tmp_path, slots=slots), CASE, **changes)
    with edited(tmp_path, CASE) as result:
        result["details"] = {}
    assert serials(evidence(tmp_path))[1] == serial


def test_a_fault_keeps_the_serial_and_log_of_its_time(tmp_path):
    wrong_result(with_hardware(tmp_path, slow={}), hours=1)
    inventory_again(tmp_path, 2, "-new")
    health_state(tmp_path, BAD, at(2), "-new")
    attempted(tmp_path, CASE, at(3), "all is well")
    found = evidence(tmp_path, "wrong result")
    assert (found.time, found.log_end().text) == (at(1), "bad sum")
    assert serials(found)[1] == "SN-gpu0003-2"
    assert "-new" not in json.dumps(found.as_json())
    wrong_result(tmp_path, hours=4)
    assert serials(evidence(tmp_path, "wrong result"))[1] == "SN-gpu0003-2-new"


def test_a_later_inventory_lends_nothing_to_a_fault(tmp_path):
    wrong_result(with_hardware(tmp_path, slow={}), hours=-24)
    found = evidence(tmp_path, "wrong result")
    assert serials(found) == [None, None]
    assert "No inventory from that time" in found.hardware[0].note


@pytest.mark.parametrize(("generation", "serial"), [("", "SN-gpu0003-2"), ("-new", None)])
def test_an_old_inventory_gets_serials_from_a_health_check_of_the_same_gpu(
    tmp_path, generation, serial
):
    with edited(with_hardware(tmp_path), f"inventory/{BAD}") as result:
        del result["details"]["identity"]
    health_state(tmp_path, BAD, at(5), generation)
    assert serials(evidence(tmp_path)) == [None, serial]


def test_a_fault_of_a_case_that_is_gone_says_so(tmp_path):
    wrong_result(with_hardware(tmp_path, slow={}), 1, "node/gpu-burn-gpu0003")
    faults.keep_faults(tmp_path)
    shutil.rmtree(tmp_path / "node/gpu-burn-gpu0003")
    found = evidence(tmp_path, "wrong result")
    assert (lines(found), found.log_end().text) == ([], "")
    assert "is gone, so no command" in found.notes[0]


def test_a_health_check_gives_its_own_serial_time_and_options(tmp_path):
    with_hardware(tmp_path, slow={}, slots=[7, 6, 5, 4, 3, 2, 1, 0])
    text = f"gpu2 ({bus_id(2)}, serial SN-other) reported Xid 13."
    warning = HealthWarning(node=BAD, part="gpu2", text=text, remedy="watch", check="xid")
    health = NodeHealth(events=(Event(time=at(2), warning=warning),))
    (tmp_path / "health.json").write_text(CampaignHealth(nodes={BAD: health}).text())
    health_state(tmp_path, BAD, at(3), limits={"port-errors": 500.0}, skip=["clock"])
    found = evidence(tmp_path, "health")
    assert (found.time, found.log_file) == (at(2), "")
    assert found.hardware[1].facts == {"serial": "SN-other", "bus_id": bus_id(2)}
    assert lines(found) == ["seatrial check --limit port-errors=500 --skip clock"]


def test_a_link_has_the_adapters_at_both_ends(tmp_path):
    link = SLOW | {"nodes": ["gpu0002", BAD], "value": 1e10, "healthy": 4.8e10}
    details = {"findings": [link], "rails": []}
    with_hardware(tmp_path, slow={})
    add_case(tmp_path, "mpi/links", names(4), benchmark="links", subject="cluster", details=details)
    found = evidence(tmp_path, "network")
    assert serials(found) == ["CHASSIS-gpu0002", "NIC-gpu0002", "CHASSIS-gpu0003", "NIC-gpu0003"]
    assert (found.measured.value, found.measured.expected) == (1e10, 4.8e10)
    assert lines(found) == [f"seatrial measure {tmp_path}/mpi/links/spec.json"]
    assert serials(evidence(tmp_path, "network", for_node=BAD)) == serials(found)[2:]


def test_a_rack_has_its_nodes_readings_and_the_case_of_one_of_them(tmp_path):
    rack = names(12)[8:]
    with_hardware(tmp_path, nodes=12, slow=whole(rack, 0.8))
    replan(tmp_path, racks={"r1": names(4), "r2": names(8)[4:], "r3": rack})
    found = evidence(tmp_path, "rack")
    assert sorted(x.label for x in found.measured.readings) == rack
    assert found.measured.value / found.measured.expected == pytest.approx(0.8, abs=0.02)
    assert (found.origin.spec.nodes, found.hardware) == ((found.measured.readings[0].label,), ())
    assert evidence(tmp_path, "rack", for_node=rack[1]).origin.spec.nodes == (rack[1],)


def test_the_search_gives_the_tests_that_named_the_node(tmp_path):
    tests = [GroupTest(nodes=(x, "gpu0002")) for x in ("gpu0005", "gpu0001")]
    readings = (Reading(test=tests[0], rate=350), Reading(test=tests[1], rate=100))
    named = searches.culprit("gpu0001", tests=((0, 1),))
    searches.add_search(searches.with_groups(tmp_path), named, rounds=[Round(readings=readings)])
    (reading,) = evidence(tmp_path, "collective").measured.readings
    assert (reading.value, reading.label) == (100, "round 1, gpu[0001-0002]")


def test_a_burn_in_names_a_segment_that_the_node_ran_in(tmp_path):
    made = burn_ins.MadeUp(tmp_path / "results", scatter=0.001, asked_s=4 * burn_ins.HOUR)
    made.scale("products", 0.7, ["n2"], "gpu1")
    made.run(3).deaths["n2"] = made.clock_s - 1
    folder = made.run().run(nodes=["n1", "n3"]).planned()
    found = evidence(folder, "outlier")
    assert found.measured.value / found.measured.expected == pytest.approx(0.7, abs=0.02)
    assert "rests on 3 segments" in found.notes[0]
    assert evidence(folder, "short burn-in").origin.case == "burn_in/segment-0003"


def test_a_burn_in_names_the_segment_in_which_the_part_was_slow(tmp_path):
    made = burn_ins.MadeUp(tmp_path / "results", scatter=0.001, asked_s=3 * burn_ins.HOUR)
    made.scale("products", 0.5, ["n2"], "gpu1", 1.2 * burn_ins.HOUR, 1.9 * burn_ins.HOUR)
    assert evidence(made.run(3).planned(), "outlier").origin.case == "burn_in/segment-0002"


def test_a_dead_node_has_its_last_known_serial(tmp_path):
    replan(with_hardware(tmp_path, slow={}), dead={BAD: "It does not answer."})
    found = evidence(tmp_path, "dead node")
    assert (serials(found), lines(found)) == (["CHASSIS-gpu0003"], ["seatrial check"])


def test_the_sites_own_program_is_given_without_its_secrets(tmp_path):
    run = ["./xhpl", "two words", "--api-key", "hunter22"]
    respecified(with_hardware(tmp_path), CASE, settings={"run": run})
    assert shlex.split(lines(evidence(tmp_path))[-1]) == [*run[:3], "[removed]"]


def test_a_fault_in_a_later_reading_has_that_readings_log_and_its_cases_command(tmp_path):
    read_again(with_hardware(tmp_path, slow={}), CASE, 1)
    (reading,) = (f"confirm/{x.name}" for x in (tmp_path / "confirm").iterdir())
    wrong_result(tmp_path, 1, reading)
    found = evidence(tmp_path, "wrong result")
    assert (found.log_file, found.log_end().text) == (f"{reading}/log.txt", "bad sum")
    assert lines(found)[0] == f"seatrial measure {tmp_path / CASE}/spec.json"


def test_an_outliers_reading_is_not_rounded_to_the_limit_that_it_misses(tmp_path):
    with edited(with_hardware(tmp_path, nodes=8), CASE) as result:
        for measurement in result["measurements"]:
            measurement["value"] = 649_700 if measurement["part"] == "gpu2" else 750_000
    for node in set(names(8)) - {BAD}:
        with edited(tmp_path, f"node/gemm-flops-{node}") as result:
            for measurement in result["measurements"]:
                measurement["value"] *= 1.1
    assert "649.7 TFLOP/s" in dict(evidence(tmp_path, "outlier", CASE).measured.rows())["Reading"]


def test_a_slow_slot_has_the_case_of_the_node_on_which_it_is_slowest(tmp_path):
    slow = {(node, "gpu2"): 0.5 for node in names(8)} | {("gpu0007", "gpu2"): 0.48}
    verdict = verdict_of(with_hardware(tmp_path, nodes=8, slow=slow))
    slot = next(x for x in verdict.findings if x.kind == "outlier" and not x.node)
    found = evidence_of(verdict, slot)
    assert found.origin.spec.nodes == ("gpu0007",)


def disk_case(folder, **settings):
    with edited(with_hardware(folder, slow={}), f"inventory/{BAD}") as result:
        disks = {name: {"serial": f"SN-{name}"} for name in ("nvme0n1", "nvme0n10", "sda")}
        result["details"]["identity"]["disks"] = disks
    rate = {"metric": "nvme0n10p1_seq_read_read_bw", "value": 1, "node": BAD, "part": "/scratch"}
    add_case(folder, case := f"node/disk-benchmark-{BAD}", [BAD], [rate])
    respecified(folder, case, settings=settings)
    replan(folder, acceptance={"criteria": [{"metric": "*_read_bw", "at_least": "2 GB/s"}]})
    return evidence(folder, source=case)


def test_a_slow_folder_has_the_disk_that_holds_it(tmp_path):
    disk = disk_case(tmp_path).hardware[1]
    assert disk.facts == {"serial": "SN-nvme0n10", "device": "/dev/nvme0n10"}


def test_a_command_that_overwrites_a_disk_says_so(tmp_path):
    found = disk_case(tmp_path, erases=True, device="/dev/sda")
    for commands in (found.commands, from_an_archive(found.commands, "x", found.origin.spec)):
        again = [x for x in commands if "measure" in x.line.split()]
        assert again
        assert all("overwrites /dev/sda" in x.purpose and "--here" not in x.line for x in again)


@pytest.mark.parametrize(
    "damage", [{"options": None}, {"options": {"limits": {"a": "b"}}}, {"state": {"gpus": [1]}}]
)
def test_a_damaged_health_check_costs_only_what_it_held(tmp_path, damage):
    replan(with_hardware(tmp_path), dead={BAD: "It does not answer."})
    health_state(tmp_path, BAD, at(1))
    path = tmp_path / "inventory" / BAD / "health-state.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    found = evidence(tmp_path, "dead node")
    assert (serials(found), lines(found)) == (["CHASSIS-gpu0003"], ["seatrial check"])


def test_an_inventory_that_cannot_be_read_costs_only_the_serial_numbers(tmp_path):
    (with_hardware(tmp_path) / "inventory" / BAD / "superseded/1-result.json").mkdir(parents=True)
    assert serials(evidence(tmp_path)) == ["CHASSIS-gpu0003", "SN-gpu0003-2"]
    with edited(tmp_path, f"inventory/{BAD}") as result:
        result["details"]["identity"] = 7
    found = evidence(tmp_path)
    assert found.hardware == ()
    assert "The serial numbers could not be read" in found.notes[0]
    assert found.log_end().text == "output of gemm-flops-gpu0003"


def test_the_log_of_a_case_is_read_once_for_all_of_its_nodes(tmp_path):
    defect = Defect("wrong result", tuple(nodes := names(4)), "gpu2")
    ending = {"status": "failed", "cause": "Wrong.", "defect": defect, "hosts": nodes}
    attempted(with_hardware(tmp_path, slow={}), "mpi/sums", at(1), "bad sum", **ending)
    verdict = verdict_of(tmp_path)
    first, *others = (evidence_of(verdict, x) for x in verdict.findings if x.source == "mpi/sums")
    assert first.log_end().text == "bad sum"
    (tmp_path / "mpi/sums/log.txt").unlink()
    assert [x.log_end().text for x in others] == ["bad sum"] * 3


@pytest.mark.parametrize(
    "cause",
    [
        f"Wrong.{MEANWHILE}gpu0001: gpu2 ({bus_id(2)}, serial SN-gpu0001-2) reported Xid 13.",
        f"Wrong.{MEANWHILE}{BAD}: gpu2 ({bus_id(5)}, serial SN-gpu0003-5) reported Xid 13.",
        f"gpu2 of {BAD} ({bus_id(2)}) differs from gpu2 of gpu0001 ({bus_id(6)}).",
    ],
    ids=["another node's", "numbered by the health check", "a peer"],
)
def test_another_gpu_of_the_same_name_in_a_faults_text_lends_it_nothing(tmp_path, cause):
    ending = {"status": "failed", "cause": cause, "defect": Defect("wrong result", (BAD,), "gpu2")}
    attempted(with_hardware(tmp_path, slow={}), CASE, at(1), **ending)
    assert serials(evidence(tmp_path, "wrong result"))[1] == "SN-gpu0003-2"
