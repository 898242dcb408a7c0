"""What is read from the driver, and how GPUs are found."""

import json

import pytest

from seatrial.core.attempts import read_attempts
from seatrial.core.system import torch_build
from seatrial.core.system.gpus import gpus
from tests.gpu.figures import by_gpu, on_each
from tests.rigs.site import SEATRIAL


def test_the_inventory_and_system_information_have_the_drivers_answers(site, devices):
    found = site.measure(site.plan({"node": {"benchmarks": "system-info"}})["inventory"])
    assert {x.bus_id for x in devices} <= {gpu["bus_id"] for gpu in found.details["gpus"]}
    system = site.measure(site.node("system-info")).details["system"]
    for facts in (system[f"GPU {device.bus_id}"] for device in devices):
        assert facts["memory"]
        assert facts["power limit (W)"] > 0


def test_the_check_reads_every_gpu_and_finds_no_fault(site, devices):
    process = site.start(*SEATRIAL, "check", "--json")
    output, _ = process.communicate(timeout=60)
    assert process.returncode in (0, 1), output
    report = json.loads(output)
    print(*report["unread"], sep="\n")
    assert {x.bus_id for x in devices} <= {gpu["bus_id"] for gpu in report["state"]["gpus"]}
    assert not [x for x in report["findings"] if x["is_fault"]]


def test_the_build_is_read_as_torch_reports_it(devices):
    from pathlib import Path

    import torch

    assert not torch_build.mismatch()
    if kernels := torch_build.read_kernels(Path(torch.__file__).parent):
        assert list(kernels) == torch.cuda.get_arch_list()


def test_sensors_are_measurements(site, nvidia, parts):
    result = site.measure(site.node("gemm-flops", precisions="fp16", gemm_duration="3 s"))
    for sensors in by_gpu(result, parts, sensors=True):
        assert {"gpu_slowed", "gpu_power_capped"} <= set(sensors)
        assert 10 < sensors["gpu_temperature"] < 110
        assert min(sensors["gpu_power"], sensors["gpu_clock"]) > 0


def test_a_launch_takes_microseconds_and_void_hides_no_gpu(site, parts):
    site.environment["NVIDIA_VISIBLE_DEVICES"] = "void"
    for figures in on_each(site, parts, "kernel-launch"):
        assert 1e-4 < figures["event_time"] < 1
        assert 1e-4 < figures["wall_time"] < 1


def test_a_campaign_that_hides_every_gpu_blames_no_node(site, nvidia):
    node = {"benchmarks": "kernel-launch"}
    case = site.plan({"env": {"CUDA_VISIBLE_DEVICES": -1}, "node": node})["kernel-launch"]
    assert "CUDA_VISIBLE_DEVICES=-1 leaves it none" in site.refusal(case)
    assert read_attempts(case)[-1].defect is None


def test_a_gpu_that_nvml_lists_and_cuda_lacks_is_named(site, devices):
    if len(devices) < 2 or len(devices) != len(gpus()):
        pytest.skip("this needs two GPUs or more, and all of the machine's")
    site.plant(f"import torch\ntorch._C._cuda_getDeviceCount = lambda: {len(devices) - 1}")
    assert f"It lacks {devices[-1].bus_id}" in site.refusal(case := site.node("kernel-launch"))
    assert read_attempts(case)[-1].defect.part == devices[-1].bus_id
