"""Counters and the kernel's log, from one reading to the next."""

import pytest

from seatrial.core.check import kernel_log, state_file, xids
from seatrial.core.check.findings import judge
from seatrial.core.check.options import Options
from seatrial.core.errors import SeatrialError
from tests.core.check.states import HOUR_S, healthy, later, verdicts

UNCORRECTED = [("ecc-uncorrected", "gpu1", True)]
XID = [("xid", "gpu1", True)]


def with_ecc(state, count):
    state["gpus"][1]["counts"]["ecc-uncorrected"]["errors"] = count
    return state


def test_a_total_is_reported_once_and_then_only_its_rise():
    before = with_ecc(healthy(), 2)
    assert [x.is_event for x in judge(before, Options()).findings] == [False]
    assert verdicts(later(before), before) == []
    (finding,) = judge(with_ecc(later(before), 5), Options(), before).findings
    assert (finding.is_event, finding.bus_id, finding.serial) == (True, "0000:11:00.0", "S1")
    assert "(3)" in finding.text
    assert verdicts(with_ecc(later(before), 5), before, limits={"ecc-uncorrected.rise": 3}) == []


def test_a_counter_that_was_cleared_counts_from_zero():
    before = with_ecc(healthy(), 7)
    assert verdicts(with_ecc(later(before), 0), before) == []
    assert verdicts(with_ecc(later(before), 1), before) == UNCORRECTED


def test_an_equal_count_after_a_reboot_or_on_another_gpu_is_new():
    before = with_ecc(healthy(), 2)
    assert verdicts(later(before) | {"boot": "second"}, before) == UNCORRECTED
    (replaced := later(before))["gpus"][1]["uuid"] = "other"
    assert verdicts(replaced, before) == UNCORRECTED


def test_a_counter_that_was_unread_has_not_risen_from_zero():
    before, state = healthy(), later(healthy())
    before["gpus"][1]["counts"] = {}
    assert verdicts(state, before) == []


def test_a_reading_that_hung_does_not_lose_the_baseline():
    first = healthy()
    (second := later(first))["gpus"][1] |= {"counts": {}, "uuid": None}
    (third := later(second))["gpus"][1]["counts"] = {"ecc-corrected": {"errors": 41}}
    assert verdicts(third, state_file.carried_on(second, first)) == [
        ("ecc-corrected", "gpu1", False)
    ]


def test_a_full_counter_is_not_taken_for_a_quiet_one():
    (before := healthy())["ports"][0]["counts"]["port-errors"]["symbol_error"] = 65535
    assert "symbol_error is full" in judge(later(before), Options(), before).unread[0]


@pytest.mark.parametrize(("hours", "levels"), [(1, [False, False, True]), (13, [False] * 3)])
def test_a_third_flap_within_a_day_is_a_fault(hours, levels):
    state, before, found = healthy(), healthy(), []
    for _ in levels:
        (state := later(state, hours))["ports"][2]["counts"]["port-flaps"]["link_downed"] += 1
        found += verdicts(state, before)
        before = state_file.carried_on(state, before)
    assert found == [("port-flaps", "mlx5_2/1", is_fault) for is_fault in levels]


@pytest.mark.parametrize(("kind", "part"), [("gpus", "gpu3"), ("ports", "mlx5_3/1")])
def test_a_part_that_has_gone_stays_a_fault_until_it_is_back(kind, part):
    before = healthy()
    (state := later(before))[kind].pop()
    for is_event in (True, False, False):
        findings = judge(state := later(state), Options(), before).findings
        assert [(x.part, x.is_fault, x.is_event) for x in findings] == [(part, True, is_event)]
        before = state_file.carried_on(state, before)
    assert verdicts(later(healthy(), 9), before) == []


def logged(*messages, hours_ago=0.0, first=101):
    state = later(healthy())
    time_us = int(1e6 * (state["uptime_s"] - hours_ago * HOUR_S))
    lines = (f"4,{number},{time_us},-;{text}" for number, text in enumerate(messages, first))
    return state | {"log": kernel_log.parsed(lines)}


def xid(code, text="pid=7, name=python3, text"):
    return f"NVRM: Xid (PCI:0000:11:00): {code}, {text}"


def recovery(action, name):
    return xid(154, f"GPU recovery action changed from 0x3 (Drain P2P) to {action:#x} ({name})")


def test_an_xid_counts_for_two_hours_or_since_the_last_reading():
    assert verdicts(logged(xid(119), hours_ago=1.9)) == XID
    assert verdicts(old := logged(xid(119), hours_ago=2.1)) == []
    assert verdicts(old, limits={"xid": 24}) == verdicts(old, healthy()) == XID
    assert verdicts(logged(xid(119), first=100), healthy()) == []


def test_an_xid_that_came_again_is_new():
    assert verdicts(logged(xid(48), xid(48), first=100), healthy()) == XID


def test_an_xid_is_over_once_the_driver_says_so():
    loaded = "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  580.95.05"
    assert verdicts(logged(xid(119), loaded)) == []
    assert verdicts(logged(xid(119), recovery(0, "None"))) == []
    assert verdicts(logged(loaded, recovery(0, "None"), xid(119))) == XID
    assert verdicts(logged(xid(119), loaded), healthy()) == XID  # It happened to this job.


def test_a_gap_in_the_log_is_said():
    assert "overwritten" in judge(logged("x", first=500), Options(), healthy()).unread[0]


@pytest.mark.parametrize(
    ("remedy", "codes"),
    {  # as AWS lists them from NVIDIA's catalogue
        "replace": [54],
        "reboot": [79, 151, 168],
        "reset": [48, 64, 74, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158],
        "watch": [*range(144, 151), *range(162, 166), 999],
        None: [13, 31, 94, 126, 43, 63, 92, 121],
    }.items(),
)
def test_each_xid_has_the_class_of_the_catalogue(remedy, codes):
    for code in codes:
        findings = judge(logged(xid(code)), Options()).findings
        assert [(x.remedy, x.is_fault) for x in findings] == (
            [(remedy, remedy != "watch")] if remedy else []
        )


@pytest.mark.parametrize(
    ("message", "remedy"),
    [
        (xid(149, "NETIR_LINK_EVT Fatal XC0 i0 Link 00 (0x025001c6 0x00000000)"), "reset"),
        (xid(145, "RLW_REMAP Nonfatal XC0 i0 Link 00 (0x00000004 0x00000001)"), "watch"),
        (xid(145, "pid=7, name=Fatal, RLW_CTRL Nonfatal XC0 i0 Link 00"), "watch"),
        (recovery(1, "GPU Reset Required"), "reset"),
        (recovery(2, "Node Reboot Required"), "reboot"),
        (recovery(4, "Drain and Reset"), "reset"),
    ],
)
def test_the_text_of_an_xid_decides_alike_for_the_log_and_for_nvml(message, remedy):
    (finding,) = judge(state := logged(message), Options()).findings
    assert finding.remedy == remedy
    assert xids.finding("0000:11:00.0", state["log"]["entries"][0]["code"], state) == finding


def test_without_the_log_the_drivers_recovery_decides():
    state = healthy() | {"log": {"problem": "closed"}}
    assert not xids.finding("0000:11:00.0", 149, state).is_fault
    state["gpus"][1]["recovery"] = 2
    assert xids.finding("0000:11:00.0", 149, state).is_fault
    assert xids.finding("0000:11:00.0", 154, state).remedy == "reboot"


def test_a_state_file_comes_back_as_it_was_saved(tmp_path):
    path = tmp_path / "new" / "state"
    assert state_file.load(path) is None
    state_file.save(path, before := healthy(), None)
    assert verdicts(with_ecc(later(before), 1), state_file.load(path)) == UNCORRECTED
    path.write_bytes(path.read_bytes()[:200])
    assert state_file.load(path) is None


def test_a_state_file_of_another_node_is_refused(tmp_path):
    state_file.save(path := tmp_path / "state", healthy() | {"node": "elsewhere"}, None)
    with pytest.raises(SeatrialError, match="the state of elsewhere"):
        state_file.load(path)
