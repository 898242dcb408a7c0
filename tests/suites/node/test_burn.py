"""The burn-in's counters, on a stand-in GPU node. The products are the CPU's."""

import json
import subprocess
import sys

import pytest

from tests.rigs import machines

pytestmark = pytest.mark.full

BURN = """
import json, sys, torch
from types import SimpleNamespace
from seatrial.core.errors import SeatrialError
from seatrial.core.system.devices import Device
from seatrial.suites.node.compute import burn
from seatrial.suites.node.recorder import Recorder

def load(devices, node, work):
    print(flush=True)
    input()
    return [Recorder(node, device.part) for device in devices]

burn.at_once = load
spec = SimpleNamespace(settings_as=lambda model: model(seconds=1), settings={})
for bus_id in sys.stdin:
    gpu = Device("cuda", "gpu0", "a GPU", torch.device("cpu"), bus_id.strip())
    burn.node_devices = lambda node: ([gpu], [])
    try:
        found = burn.measure(SimpleNamespace(spec=spec, node="n1")).measurements
        print(json.dumps({f"{x.part} {x.metric}": x.value for x in found}), flush=True)
    except SeatrialError as error:
        print(json.dumps([str(error), error.defect and error.defect.kind]), flush=True)
"""


def burns(machine, faults):
    command = [*machine.prefix, sys.executable, "-c", BURN]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as burn:
        for name in faults:
            print(machine.gpus[machines.faults.GPU].bus_id, file=burn.stdin, flush=True)
            burn.stdout.readline()
            machine.plant(name)
            print(file=burn.stdin, flush=True)
            yield json.loads(burn.stdout.readline())


def test_rises_are_metrics_and_a_gpus_fault_fails_the_case(tmp_path):
    machine = machines.build("dgx-h100", tmp_path / "machine")
    port, gsp, ecc = burns(machine, ["port-errors", "xid-119", "ecc-uncorrected"])
    rail = machine.rails[machines.faults.RAIL].name
    risen = {name: count for name, count in port.items() if count}
    assert risen == {f"{rail} symbol_error": 41_000, f"{rail} port_rcv_errors": 9000}
    assert {name.split()[0] for name in port} == {"gpu0", *(x.name for x in machine.rails)}
    assert port.keys() >= {"gpu0 xid", "gpu0 ecc_corrected", "gpu0 ecc_uncorrected"}
    assert gsp == ["A GPU reported a fault. xid of gpu0 on n1 rose by 1 (codes [119]).", None]
    assert "ecc_uncorrected of gpu0 on n1 rose" in ecc[0]
    assert ecc[1] == "wrong result"


def test_amds_counters_are_read_and_it_has_no_xids(tmp_path):
    machine = machines.build("mi300x", tmp_path / "machine")
    quiet, ecc = burns(machine, ["port-errors", "amd-ecc-uncorrected"])
    assert quiet == {"gpu0 ecc_corrected": 0, "gpu0 ecc_uncorrected": 0}
    assert ecc[1] == "wrong result"
