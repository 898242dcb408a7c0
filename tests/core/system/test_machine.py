"""No fact about a machine costs a result. The faults are planted in a mount namespace."""

import json
import subprocess
import sys

import psutil
import pynvml
import pytest

from seatrial.core.system import mount_table, nvml
from tests.rigs import needs

_FACTS = """
import json, sys
from pathlib import Path
from seatrial.cli.compat.client.results import _system_fields
from seatrial.core.check.options import Options
from seatrial.core.execution.handover import Delivery, Handover
from seatrial.core.system.probe import Answer, Request, probe
from seatrial.suites.node import system

request = Request(token="t", folders=("data",), several_nodes=False, health=Options())
answer = Answer.model_validate_json(probe(request, "a").json_line())
handover = Handover(Path("handover").absolute())
handover.deliver(Delivery(outcome=system.measure(None), hosts=("a",), versions={}))
facts = _system_fields() | handover.delivery().outcome.details | answer.model_dump(mode="json")
print(json.dumps(facts))
"""
_NOT_UTF8 = r"""
name=$(printf 'caf\351'); cr=$(printf 'c\rr')
printf 'PRETTY_NAME="%s \\"1\\""\n' $name >release; mount --bind release /etc/os-release
printf 'model name: %s\n' $name >cpuinfo; mount --bind cpuinfo /proc/cpuinfo
mkdir $name "$cr"; mount -t tmpfs "$cr" "$cr"; mount -t ramfs $name $name; ln -s $name data
"$1" -c "import socket; socket.sethostname(bytes([99, 97, 102, 0xE9]))"
"""
_EMPTY = """
: >empty; mkdir data
for file in /etc/os-release /proc/cpuinfo /proc/meminfo /sys/devices/system/node/*/meminfo; do
    [ ! -e $file ] || mount --bind empty $file
done
"""


def facts_with(script, folder):
    prefix = [*needs.unshare("--mount", "--uts"), "sh", "-ec", f'{script}exec "$@"', "sh"]
    done = subprocess.run([*prefix, sys.executable, "-c", _FACTS], cwd=folder, capture_output=True)
    assert not done.returncode, done.stderr[-1500:]
    return json.loads(done.stdout)


@pytest.mark.full
def test_names_that_are_not_utf8_are_kept_as_far_as_they_can_be_read(tmp_path):
    facts = facts_with(_NOT_UTF8, tmp_path)
    assert facts["SysInfo_OSName"] == facts["fingerprint"]["os"] == 'caf\ufffd "1"'
    assert facts["SysInfo_CPUModel"] == facts["system"]["CPU"]["model"] == "caf\ufffd"
    assert (facts["hostname"], facts["folders"]["data"]["file_system"]["type"]) == ("caf?", "ramfs")


@pytest.mark.full
def test_empty_system_files_leave_their_facts_unknown(tmp_path):
    facts = facts_with(_EMPTY, tmp_path)
    assert (facts["SysInfo_OSName"], facts["SysInfo_RAMAvailable"]) == ("Linux", None)
    assert facts["hardware"]["memory_bytes"] >= psutil.virtual_memory().total


def test_mounts_are_named_as_in_results_that_were_stored_with_psutil():
    (mount,) = mount_table.mounts_in(r"s3fs\043b /a\040b\134 fuse rw,tag=x\054y 0 0")
    assert mount == (r"s3fs\043b", "/a b\\", "fuse", ["rw", r"tag=x\054y"])


def test_a_gpus_name_need_not_be_utf8(monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlDeviceGetName", lambda gpu: b"RTX \xf8".decode())
    assert nvml.ask(None, "Name") == "RTX \ufffd"


def test_a_line_that_does_not_fit_on_the_disk_leaves_no_part_behind(tmp_path):
    code = (
        "import resource, sys; from pathlib import Path; from seatrial.core.files import *\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))\n"
        "for line in ('first', 'the second'): append_line(Path(sys.argv[1]), line)"
    )
    done = subprocess.run([sys.executable, "-Bc", code, tmp_path / "a"], capture_output=True)
    assert (b"too large" in done.stderr, (tmp_path / "a").read_text()) == (True, "first\n")
