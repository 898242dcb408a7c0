"""What surrounds a GPU, with CPU tensors and mocks. No figure is a GPU's."""

import itertools
import time
from types import SimpleNamespace

import pytest
import torch

from seatrial.core.errors import SeatrialError
from seatrial.core.system import nvml, sysfs
from seatrial.core.system.devices import Device
from seatrial.suites.node import sensors, system
from seatrial.suites.node.compute import launch
from seatrial.suites.node.memory.copies import Copier
from seatrial.suites.node.recorder import Recorder

CPU = Device("cpu", "cpu", "CPU", torch.device("cpu"))
BUS = "0000:17:00.0"


@pytest.fixture
def recorder():
    return Recorder("n1", "gpu0")


@pytest.mark.parametrize("passes", [1, 2])
def test_a_copys_rate_is_its_bytes_over_its_time(monkeypatch, recorder, passes):
    monkeypatch.setattr(time, "perf_counter", itertools.count().__next__)
    target, source = torch.empty((2, 250_000), dtype=torch.int32)
    Copier(CPU, recorder, "smoke").time("bw", torch.Tensor.copy_, target, source, passes)
    assert recorder.measurements[0].value == pytest.approx(passes * 1e6 / 1e9)


def test_a_copy_that_worked_only_in_the_warm_up_fails(recorder):
    calls = itertools.count()

    def move(target, source):
        end = None if next(calls) < 3 else -1
        target[:end] = source[:end]

    with pytest.raises(SeatrialError, match="1 words differ"):
        Copier(CPU, recorder, "smoke").time("bw", move, *torch.empty((2, 99), dtype=torch.int32))


def test_only_wall_time_includes_the_wait_for_a_launch(monkeypatch, recorder):
    clock = SimpleNamespace(s=0.0)
    monkeypatch.setattr(time, "perf_counter", lambda: clock.s)

    def takes(seconds):
        return lambda: setattr(clock, "s", clock.s + seconds)

    def event(device):
        found = SimpleNamespace(synchronize=takes(4e-6))
        found.record = lambda stream: setattr(found, "s", clock.s)
        found.elapsed_time = lambda end: 1e3 * (end.s - found.s)
        return found

    stream = SimpleNamespace(synchronize=takes(4e-6))
    monkeypatch.setattr(launch, "mark", event)
    monkeypatch.setattr(torch.cuda, "_sleep", lambda cycles: takes(5e-6)())
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: stream)
    monkeypatch.setattr(torch.accelerator, "current_stream", lambda device: stream)
    launch.time_launches(10, CPU, recorder)
    found = {(m.metric, m.unit): m.value for m in recorder.measurements}
    assert found == pytest.approx({("event_time", "ms"): 0.005, ("wall_time", "ms"): 0.009})


def test_amds_sensors_are_read_in_the_kernels_units(monkeypatch, tmp_path):
    files = {"hwmon/hwmon3/temp2_input": 64000, "hwmon/hwmon3/power1_input": 550_000_000}
    for name, text in files.items():
        (path := tmp_path / BUS / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    monkeypatch.setattr(sysfs, "PCI", tmp_path)
    monkeypatch.setattr(nvml, "handle", lambda bus_id: None)
    found = sensors.read(BUS)
    assert found == (64, 550, None, None)


def test_a_narrow_slot_shows_behind_a_devices_own_bridge(tmp_path):
    (gpu := tmp_path / "slot/bridge/gpu").mkdir(parents=True)
    for folder, width in ((gpu, 16), (gpu.parent, 16), (gpu.parents[1], 8)):
        (folder / "current_link_width").write_text(f"{width}\n")
    assert system._slot(gpu)["PCIe width"] == "8"
