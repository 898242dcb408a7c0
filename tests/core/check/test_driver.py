"""The reader against a stand-in for NVIDIA's library, in cases that are no planted fault."""

import json
import subprocess
import sys

import pytest

from tests.rigs.machines import build, nvidia

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build("dgx-h100", tmp_path_factory.mktemp("machine"))


@pytest.fixture
def machine(built):
    yield built
    built.repair()


def check(machine, prefix=()):
    command = [*machine.prefix, *prefix, sys.executable, "-m", "seatrial", "check", "--json"]
    report = json.loads(subprocess.run(command, capture_output=True, timeout=60).stdout)
    findings = [(x["check"], x["part"]) for x in report["findings"]]
    return report["exit_code"], findings, " ".join(report["unread"])


def test_nvml_is_not_started_without_its_module_as_it_would_load_it(machine):
    nvidia.tell(machine, None, {"*": "hang"})
    for name in ("sys/module/nvidia", "proc/driver/nvidia"):
        machine.remove(name)
    code, findings, unread = check(machine)
    assert (code, findings, "not loaded" in unread) == (3, [], True)


def test_gpus_that_a_container_hides_are_not_missing(machine):
    nvidia.list_in_driver(machine, machine.gpus[:2])
    for gpu in machine.gpus[2:]:
        machine.remove(f"proc/driver/nvidia/gpus/{gpu.bus_id}")
    code, findings, unread = check(machine)
    assert (code, findings, "gpu2, gpu3" in unread) == (0, [], True)


def test_a_gpu_whose_device_file_is_withheld_is_not_missing(machine):
    nvidia.list_in_driver(machine, machine.gpus[:6])
    for gpu in machine.gpus[6:]:
        information = f"proc/driver/nvidia/gpus/{gpu.bus_id}/information"
        machine.append(information, f"Device Minor: \t {gpu.slot}")
    script = 'mount -t tmpfs none /dev; touch /dev/null /dev/nvidiactl /dev/nvidia7; exec "$@"'
    code, findings, unread = check(machine, ["sh", "-ec", script, "sh"])
    assert (code, findings, "of gpu6: a cgroup" in unread) == (2, [("gpu-count", "gpu7")], True)


def test_an_nvlink_that_sleeps_is_not_down(machine):
    asleep = {"NvLinkState.3": 0} | nvidia.fields({"165.3": 2}, nvidia.UNSIGNED)
    nvidia.tell(machine, machine.gpus[1], asleep)
    assert check(machine)[:2] == (0, [])


def test_xids_are_watched_with_their_gpus(machine):
    code = (
        "from seatrial.core.check import xids\n"
        "ready = lambda bus_ids: (print(len(bus_ids), flush=True), input())\n"
        "xids.watch(print, lambda: True, ready)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*machine.prefix, sys.executable, "-c", code], **pipes) as watcher:
        assert watcher.stdout.readline() == "8\n"
        nvidia.xid(machine, gpu := machine.gpus[5], 119)
        assert watcher.communicate("\n", timeout=30)[0] == f"{gpu.bus_id} 119\n"
