import os
import socket
from datetime import UTC, datetime

import pytest

from seatrial.core.errors import CutShortError
from seatrial.core.execution import in_force, nccl_logs
from tests.rigs import needs
from tests.rigs.waiting import until

STARTED = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)


def test_the_users_settings_are_never_replaced(tmp_path):
    default = tmp_path / "100%p.log"
    ours = nccl_logs.additions({"NCCL_DEBUG_SUBSYS": "NET"}, default)
    assert (set(ours), nccl_logs.file_of(ours)) == ({"NCCL_DEBUG", "NCCL_DEBUG_FILE"}, default)
    theirs = {"NCCL_DEBUG": "warn", "NCCL_DEBUG_FILE": "/logs/%h.%p.%%p"}
    assert nccl_logs.additions(theirs, default) == {}
    host = socket.gethostname().split(".")[0]
    assert str(nccl_logs.file_of(theirs)) == f"/logs/{host}.{os.getpid()}.%p"
    assert nccl_logs.file_of(theirs | {"NCCL_DEBUG": "VERSION"}) is None


def test_nccls_own_file_of_settings_counts_below_the_environment(tmp_path, monkeypatch):
    (path := tmp_path / "nccl.conf").write_bytes(b"#NCCL_A=1\nNCCL_B==x\r\n\nNCCL_C=2\nNCCL_B=3\n")
    monkeypatch.setattr(os, "environ", {"NCCL_CONF_FILE": str(path), "NCCL_C": "9", "HOME": "/"})
    for node in ("n1", "n2"):
        in_force.note_variables(tmp_path, node, {}, gpus=True)
    in_force.note_variables(tmp_path, "n3", {}, gpus=False)
    ((nodes, found),) = in_force.variables(tmp_path).items()
    assert (nodes, found["NCCL_B"], found["NCCL_C"]) == ("n[1-2]", "=x", "9")
    assert not {"NCCL_A", "#NCCL_A", "HOME"} & set(found)


@pytest.mark.parametrize(
    ("level", "subsystems", "slows"),
    [
        ("INFO", "init,coll", True),
        ("INFO", "^INIT", True),
        ("INFO", "INIT,NET", False),
        ("INFO", "^COLL,CALL,PROXY,TUNING", False),
        ("WARN", "ALL", False),
    ],
)
def test_a_log_of_every_call_is_noticed(level, subsystems, slows):
    assert (
        nccl_logs.slows_the_calls({"NCCL_DEBUG": level, "NCCL_DEBUG_SUBSYS": subsystems}) == slows
    )


def test_a_transport_in_another_processs_lines_does_not_count(tmp_path):
    lines = f"n:{os.getpid()}:7 [0] NCCL INFO via P2P/IPC\nn:0:0 [0] NCCL INFO via NET/Socket/0\n"
    (path := tmp_path / "shared.log").write_text(lines)
    assert nccl_logs.transports(nccl_logs.own_lines(path)) == {"P2P"}


def test_a_log_is_copied_as_it_grows_and_an_old_one_is_not(tmp_path):
    log, old, copy = (tmp_path / name for name in ("log", "old", "copy"))
    old.write_text("of an earlier run")
    os.utime(old, (0, 0))
    with nccl_logs.copying({log: copy, old: tmp_path / "never"}), log.open("w", 1) as file:
        file.write("one\n")
        until(lambda: copy.exists() and copy.read_text() == "one\n")
        file.write("two\n")
    assert copy.read_text() == "one\ntwo\n"
    assert not (tmp_path / "never").exists()


def test_a_time_limit_keeps_the_logs_and_names_the_rarest_warning_first(tmp_path):
    (scratch := tmp_path / ".running").mkdir()
    for rank, node in enumerate(["gpu-1", "gpu-2", "gpu-3"]):
        text = "Cuda failure 999" if rank == 2 else f"Connection closed by remote peer {rank}"
        line = f"\n[2026-01-02 03:04:05] {node}:1:2 [0] misc/socket.cc:5 NCCL WARN {text}\n"
        (scratch / nccl_logs.name_in_scratch(node, f"rank{rank}")).write_text(line)
    with pytest.raises(CutShortError) as caught, nccl_logs.kept(scratch, tmp_path, STARTED):
        raise CutShortError("It was stopped at its time limit.")
    assert str(caught.value) == (
        "It was stopped at its time limit. NCCL warned on gpu-3: Cuda failure 999. NCCL warned on "
        "gpu-[1-2]: Connection closed by remote peer 0. NCCL's logs are in nccl/20260102T030405Z "
        "of the case's folder."
    )
    assert len(list(tmp_path.glob("nccl/20260102T030405Z/gpu-?-rank?.log"))) == 3


@needs.without_gpu
def test_the_version_is_that_of_the_library_that_torch_loads():
    from importlib import metadata

    from seatrial.core.execution.gpu_workers import nccl_version

    if not (wheels := [x for x in metadata.distributions() if x.name.startswith("nvidia-nccl")]):
        pytest.skip("this torch has no NCCL")
    assert nccl_version() == {"nccl": wheels[0].version}
