"""From a mock of NVIDIA's driver to the verdict. No figure is a GPU's."""

import threading

import pynvml
import pytest

from seatrial.analysis.campaign import load_results
from seatrial.analysis.compare import compare
from seatrial.analysis.superbench.raw import of_campaign
from seatrial.campaign.settings import parse_campaign
from seatrial.core.metrics import matching
from seatrial.core.system import nvml
from seatrial.results import load_measurements
from seatrial.suites.node import sensors
from seatrial.suites.node.declared import SENSORS, metrics_of
from seatrial.suites.node.recorder import Recorder, outcome_of
from seatrial.suites.node.sensors import Reading
from tests.rigs.fleets import edited, fleet, names, verdict_of
from tests.rigs.site import cases_of

BUS = "0000:17:00.0"
CAPPED, HOT = pynvml.nvmlClocksEventReasonSwPowerCap, pynvml.nvmlClocksEventReasonSwThermalSlowdown
USUAL = [Reading(60, 650, 1700, CAPPED)]
ODD = [Reading(88, 400, 900, 0), Reading(88, 400, 900, 0x2)]


def recorded(readings, node="n1", part="gpu0"):
    sensors.record(readings, recorder := Recorder(node, part))
    return recorder


def values(recorder):
    return {m.metric: m.value for m in recorder.measurements}


def test_the_drivers_answers_become_measurements_and_heat_a_warning(monkeypatch):
    answers = {"TemperatureV": 91, "PowerUsage": 699_500, "ClockInfo": 1410}
    answers["CurrentClocksEventReasons"] = CAPPED | HOT
    monkeypatch.setattr(nvml, "handle", lambda bus_id: "a GPU")
    for query, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvmlDeviceGet{query}", lambda *_, x=answer: x)
    with sensors.watching(BUS, recorder := Recorder("n1", "gpu0")):
        pass
    assert list(values(recorder).values()) == [91, 699.5, 1410, 100, 100]
    text = "gpu0 of n1 was slowed by heat for 100% of the time, at up to 91 °C."
    assert [warning.text for warning in recorder.health] == [text]


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("ApplicationsClocksSetting", "a clock setting"),
        ("HwSlowdown", "a hardware slowdown"),
        ("HwThermalSlowdown", "heat"),
        ("HwPowerBrakeSlowdown", "the power supply's brake"),
    ],
)
def test_each_reason_has_nvmls_bit(reason, words):
    mask = getattr(pynvml, f"nvmlClocksEventReason{reason}")
    assert f"slowed by {words} for" in recorded([Reading(1, 1, 1, mask)]).health[0].text


def test_idling_and_the_power_limit_are_no_slowdown():
    idle = Reading(40, 80, 345, pynvml.nvmlClocksEventReasonGpuIdle)
    recorder = recorded([idle] * 3 + USUAL)
    assert list(values(recorder).values()) == [60, 650, 1700, 0, 25]
    assert recorder.health == recorder.not_run == []


def test_reasons_that_cannot_be_read_are_unread_and_never_zero():
    recorder = recorded([Reading(60, 650, 1700, None)])
    assert list(values(recorder)) == ["gpu_temperature", "gpu_power", "gpu_clock"]
    assert recorder.not_run[0].startswith("gpu_slowed, gpu_power_capped: ")
    assert values(recorded([Reading(60, 650, 1700, x) for x in (None, HOT)]))["gpu_slowed"] == 100


def test_a_hung_driver_does_not_cost_the_measurement(monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(sensors, "_ANSWER_S", 0.01)
    monkeypatch.setattr(sensors, "read", lambda bus_id: released.wait(60))
    with sensors.watching(BUS, recorder := Recorder("n1", "gpu0")):
        recorder.add("rate", 1, "GB/s", "higher")
    released.set()
    assert values(recorder) == {"rate": 1}
    assert "gpu_temperature" in recorder.not_run[0]


def test_sensors_alone_do_not_make_a_case_measured():
    assert outcome_of([recorded(USUAL)]).status == "not run"


@pytest.mark.parametrize(
    ("benchmark", "has_them"),
    [*((x, True) for x in ("gpu-memory", "nccl-bw", "model-benchmarks")), ("cpu-stream", False)],
)
def test_the_plan_knows_them_by_their_whole_names_only(benchmark, has_them):
    spec = cases_of(parse_campaign({"node": {"benchmarks": benchmark}}))[-1].spec
    assert bool(matching(metrics_of(spec), "GPU_Temperature")) == has_them
    assert not {*SENSORS} & {*matching(metrics_of(spec), "*")}


def with_sensors(folder, *criteria, odd=ODD):
    """gpu3 of gpu0002 is unlike all others in each sensor."""
    fleet(folder, *criteria, nodes=4, confirm_s=0)
    for node in names(4):
        with edited(folder, f"node/gemm-flops-{node}") as result:
            for part in (f"gpu{x}" for x in range(8)):
                own = recorded(odd if (node, part) == ("gpu0002", "gpu3") else USUAL, node, part)
                result["measurements"] += [m.model_dump() for m in own.measurements]
    return folder


def test_they_disturb_no_other_criterion_outlier_or_comparison(tmp_path):
    old = with_sensors(tmp_path / "results/old", odd=USUAL)
    criteria = [
        {"benchmark": "gemm-flops", "metric": "*", "at_least": "1 TFLOP/s"},
        {"against": "fleet", "within": "10%"},
        {"against": "results/old", "within": "5%"},
    ]
    for name, odd in (("odd", ODD), ("unread", [])):
        verdict = verdict_of(with_sensors(tmp_path / "results" / name, *criteria, odd=odd))
        assert [x.status for x in verdict.judgements] == ["met"] * 3
        assert not verdict.findings
        assert not compare(load_results(old), verdict.results, 0.05).has_regressed
    assert not any("gpu_clock" in name for name in of_campaign(verdict.results).columns)
    assert (load_measurements(old).metric == "gpu_clock").sum() == 32


@pytest.mark.parametrize(
    "criterion",
    [
        {"metric": "gpu_temperature", "at_most": "85 °C"},
        {"metric": "gpu_clock", "at_least": 1200, "benchmark": "gemm-flops"},
        {"metric": "gpu_slowed", "at_most": "0%"},
    ],
)
def test_a_criterion_that_names_one_blames_that_gpu_and_cannot_pass_unread(tmp_path, criterion):
    verdict = verdict_of(with_sensors(tmp_path / "odd", criterion))
    assert verdict.judgements[0].status == "not met"
    assert [(x.node, x.part) for x in verdict.findings] == [("gpu0002", "gpu3")]
    (judgement,) = verdict_of(with_sensors(tmp_path / "unread", criterion, odd=[])).judgements
    assert (judgement.status, judgement.gap) == ("not judged", "Not every GPU of gpu0002 gave it.")
