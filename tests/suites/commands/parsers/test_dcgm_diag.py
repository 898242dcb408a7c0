import json

import pytest

from tests.suites.commands.parsers.outputs import (
    DCGM_3,
    DCGM_4,
    DCGM_JSON,
    changed,
    dcgm,
    dcgm_json,
    parse,
    refusal,
    wrong,
)

NAME = "dcgm-diag"
FAULT = "Found 12 faulty memory elements on GPU 1"
# The table cuts it within the words by which it is known.
SET_UP = "GPU 0 Error using CUDA API cuCtxCreate: out of memory"


def old_json(name, *results):
    return dcgm_json({"name": name, "results": results}, title="DCGM GPU Diagnostic")


def iterations(*texts, **rest):
    return json.dumps({"iterations": [json.loads(text) for text in texts]} | rest, indent=1)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (DCGM_3, ["Denylist", "GPU Memory", "Diagnostic"]),
        (DCGM_4, ["software", "memory"]),
        (DCGM_JSON, ["memory"]),
        (old_json("PCIe", {"gpu_ids": "0", "status": "Pass", "info": "fine"}), ["PCIe"]),
        (iterations(DCGM_JSON, DCGM_JSON, **{"Overall Result": "Pass"}), ["memory"]),
        (f"Running iteration 1 of 2...\n{DCGM_4 * 2}Passed all 2 runs", ["software", "memory"]),
    ],
    ids=range(6),
)
def test_each_test_that_passed_is_a_check(text, names):
    parsed = parse(NAME, text)
    assert [check.name for check in parsed.checks] == [f"DCGM {name}" for name in names]
    assert (parsed.measurements, parsed.warnings) == ((), ())


@pytest.mark.parametrize(
    ("text", "part"),
    [
        (dcgm(("GPU Memory", "Pass - GPUs: 0, 2"), ("", "Fail - GPU: 1")), "gpu1"),
        (dcgm(("GPU Memory", "Fail - GPUs: 0, 2")), ""),
        (dcgm(("GPU Memory", "Fail - All")), ""),
        (dcgm(("GPU Memory", "Fail - All"), ("Warning", FAULT), ("PCIe", "Skip - All")), "gpu1"),
        (
            dcgm(("GPU Memory", "Fail - GPUs: 0, 1"), ("Warning", SET_UP), ("Warning", FAULT)),
            "gpu1",
        ),
        (
            dcgm(("Persistence Mode", "Fail"), ("Inforom", "Fail"), ("Error", "GPU 3 is bad")),
            "gpu3",
        ),
        (dcgm(("memory", "Fail"), ("", "GPU0: Pass"), ("", "GPU1: Fail"))[:-80], "gpu1"),
        (dcgm(("pcie", "Fail"), ("", "GPU2: Fail"), ("Warning: GPU2", "GPU 0 wrote")), "gpu2"),
        (
            old_json("GPU Memory", None, {"gpu_ids": "1", "status": "Fail", "warnings": FAULT}),
            "gpu1",
        ),
        (
            old_json("PCIe", {"gpu_id": "4", "status": "Fail", "warnings": [{"warning": "x"}]}),
            "gpu4",
        ),
        (DCGM_JSON.replace("Pass", "Fail"), "gpu0"),
        (iterations(DCGM_JSON, DCGM_JSON.replace("Pass", "Fail")), "gpu0"),
    ],
    ids=range(12),
)
def test_a_failure_is_a_wrong_result_that_names_a_gpu_only_if_it_singles_one_out(text, part):
    assert wrong(NAME, text).defect.part == part


def test_the_message_holds_the_test_the_gpu_and_dcgms_own_words():
    text = dcgm(("memory", "Fail"), ("", "GPU1: Fail"), ("Warning: GPU1", f"{FAULT}. Replace it."))
    assert f"memory on gpu1: {FAULT}. Replace it." in str(wrong(NAME, text))


@pytest.mark.parametrize(
    "text",
    [
        dcgm(("Persistence Mode", "Fail"), ("GPU Memory", "Skip - All")),
        dcgm(("GPU Memory", "Fail - GPU: 0"), ("Warning", SET_UP)),
        dcgm(("software", "Fail"), ("Warning", "Denylist: Found driver on the denylist: nouveau")),
        old_json("PCIe", {"gpu_id": "0", "status": "Fail", "warnings": [{"warnings": SET_UP}]}),
    ],
    ids=range(4),
)
def test_a_fault_of_set_up_blames_no_hardware(text):
    assert "set-up" in refusal(NAME, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (dcgm(("Denylist", "Pass"), ("PCIe", "Skip - All")), "skipped PCIe"),
        (dcgm(("PCIe", "Pass - GPU: 0"), ("", "Skip - GPU: 1")), "skipped PCIe on gpu1"),
        (dcgm(("pcie", "Pass"), ("", "GPU0: Not Run")), "skipped pcie on gpu0"),
        (changed(DCGM_JSON, "Pass", "Skip"), "skipped memory on gpu0"),
        (changed(DCGM_JSON, "Pass", "Maybe"), "status of memory"),
        (dcgm(("pcie", "Maybe")), "status of pcie"),
        (dcgm(), "no complete table"),
        (f"Running iteration 1 of 2...\n{DCGM_4}", "no complete table"),
        ("Error: Unable to connect to host engine.", "host engine"),
        ('{"DCGM Diagnostic": {"runtime_error": "DCGM is paused"}}', "paused"),
        (iterations(DCGM_JSON, **{"Overall Result": "Fail", "Warning": "Timeout"}), "Timeout"),
    ],
    ids=range(11),
)
def test_a_test_that_did_not_run_is_no_pass(text, message):
    assert message in refusal(NAME, text)


@pytest.mark.parametrize(
    ("rows", "checks"),
    [
        ([("pcie", "Warn - All")], 0),
        ([("pcie", "Pass - GPU: 0"), ("", "Warn - GPU: 1")], 0),
        ([("pcie", "Warn"), ("", "GPU0: Fail")], 0),
        ([("pcie", "Pass"), ("", "GPU0: Pass")], 1),
    ],
)
def test_a_warning_is_passed_on(rows, checks):
    parsed = parse(NAME, dcgm(*rows, ("Warning", "The link is slow")))
    (warning,) = parsed.warnings
    assert "The link is slow" in warning
    assert len(parsed.checks) == checks


def test_a_program_that_level_3_only_brings_along_may_be_skipped_but_has_no_pass():
    skipped = ("nccl_tests", "Skip"), ("", "GPU0: Skip")
    parsed = parse(NAME, dcgm(("diagnostic", "Pass"), *skipped))
    assert [check.name for check in parsed.checks] == ["DCGM diagnostic"]
    assert "skipped its nccl_tests" in parsed.warnings[0]
    assert "skipped nccl_tests" in refusal(NAME, dcgm(("software", "Pass"), *skipped))
    in_part = ("nvbandwidth", "Pass"), ("", "GPU0: Pass"), ("", "GPU1: Skip")
    assert "nvbandwidth on gpu1" in refusal(NAME, dcgm(("diagnostic", "Pass"), *in_part))
