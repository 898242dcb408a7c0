"""Whole segments on CPUs, with faults planted in torch or sent as signals."""

import signal
from datetime import timedelta

import numpy as np
import pytest

from seatrial.core.burn_in import PROGRESS, Progress, SegmentLog
from seatrial.core.execution.launch import Launch
from seatrial.core.faults import logged_faults
from seatrial.core.files import write_whole
from seatrial.core.result import Result, now
from seatrial.core.spec import Spec
from seatrial.suites.burn_in.specs import Segment
from tests.rigs import clusters
from tests.rigs.needs import without_gpu
from tests.rigs.site import NODE, SEATRIAL
from tests.rigs.waiting import until

pytestmark = [pytest.mark.full, without_gpu]
LOADS = ("products", "memory", "collectives", "storage")
FAULTS = """
import itertools, signal, socket, threading, time, torch
host, calls = socket.gethostname(), itertools.count()
mm, all_reduce = torch.mm, torch.distributed.all_reduce
def wrong_product(a, b, out):
    mm(a, b, out=out)
    out.view(torch.int8)[3, 4] ^= next(calls) == 7
def wrong_sum(x):
    all_reduce(x)
    x[-1] += 1
def die():
    while not os.path.exists(GATE):
        time.sleep(0.05)
    os.kill(os.getppid(), signal.SIGKILL)
if host not in ("host2", "host3"):
    torch.mm = wrong_product
if host == "host2":
    torch.distributed.all_reduce = wrong_sum
if host == "host3":
    os.register_at_fork(after_in_child=lambda: threading.Thread(target=die).start())
"""


def start(site, nodes, seconds, loads=LOADS, **launch):
    folder, data = site.results / "burn_in" / "segment-1", site.data / "burn-in"
    site.data.mkdir(exist_ok=True)
    segment = Segment(number=1, seconds=seconds, loads=loads, data_folder=str(data))
    names = {"suite": "burn_in", "benchmark": "segment", "case": "1"}
    settings = segment.model_dump(mode="json")
    spec = Spec(**names, method=1, scale="smoke", nodes=nodes, ranks=len(nodes), settings=settings)
    write_whole(folder / "spec.json", spec.text())
    write_whole(folder / "launch.json", Launch(**launch).text())
    return folder, site.start(*SEATRIAL, "measure", folder, "--out", folder)


def is_under_load(folder):
    path = folder / PROGRESS
    return path.exists() and Progress.load(path).stage != "starting"


def faults(site):
    return {(x.kind, x.node, x.part): x for x in logged_faults(site.results)}


def test_the_others_go_on_when_one_node_is_wrong_one_sees_wrong_sums_and_one_dies(site):
    hosts, gate = ("host1", "host2", "host3", "host4"), site.folder / "gate"
    site.plant(FAULTS.replace("GATE", repr(str(gate))))
    launch = {"transport": "ssh", "ssh_flags": ("-F", "/run/sandbox/ssh_config")}
    with clusters.ssh(site, 3):
        site.data.mkdir(mode=0o777)
        site.data.chmod(0o777)
        absent = {"host4": "It is drained."}
        folder, process = start(site, hosts, 5, ssh_user="tester", absent=absent, **launch)
        until(lambda: is_under_load(folder) or process.poll() is not None)
        killed = now()
        gate.touch()
        site.finish(process)
    log = SegmentLog.model_validate(Result.load(folder / "result.json").details["burn_in"])
    assert (log.absent, list(log.lost)) == (absent, ["host3"])
    assert killed - timedelta(seconds=5) < log.lost["host3"].time < now()
    assert log.loaded_s["host1"] == log.loaded_s["host2"] == 5
    found = faults(site)
    assert found.keys() == {
        ("wrong result", "host1", "cpu"),
        ("wrong result", "", ""),
        ("dead node", "host3", ""),
    }
    assert found["wrong result", "", ""].among == hosts[:3]
    assert "1 element differs" in found["wrong result", "host1", "cpu"].text
    # The shared loads had other nodes earlier, so their rates alone would not compare.
    assert log.alone.keys() == {"products", "memory"}
    assert not list(site.data.iterdir())


def test_a_sound_node_has_its_time_and_each_rate_together_and_alone(site):
    folder, process = start(site, (NODE,), 1)
    site.finish(process)
    result = Result.load(folder / "result.json")
    log = SegmentLog.model_validate(result.details["burn_in"])
    assert log.loaded_s == {NODE: 1}
    names = {"products", "memory", "storage_read", "storage_write"}
    assert log.together.keys() == log.alone.keys() == names
    assert all(np.all(x.values(1) > 0) for x in [*log.together.values(), *log.alone.values()])
    assert f"No collectives ran on {NODE}, as they need two devices." in result.warnings
    assert len(result.checks) == 3
    assert not faults(site)
    assert not list(site.data.iterdir())
    assert not (folder / PROGRESS).exists()


def test_a_wrong_result_outlives_an_interruption_and_the_files_do_not(site):
    site.plant(FAULTS)
    folder, process = start(site, (NODE,), 600, ("products", "storage"))
    until(lambda: is_under_load(folder) and any(folder.glob(".running/health-*")))
    assert list(site.data.glob("*/*.data"))
    process.send_signal(signal.SIGINT)
    site.finish(process, fails=True)
    assert list(faults(site)) == [("wrong result", NODE, "cpu")]
    assert not list(site.data.iterdir())
