import psutil
import pytest

from seatrial.core.errors import SeatrialError
from seatrial.core.system import mpi_install
from seatrial.core.system.mpi_install import find
from tests.rigs import stand_ins
from tests.rigs.waiting import have_ended, until


@pytest.fixture
def cray(tmp_path, monkeypatch):
    """The modules cray-mpich and cray-pals are loaded. Gives the folders of the two."""
    mpich, pals = stand_ins.cray_mpich(tmp_path), stand_ins.pals(tmp_path)
    monkeypatch.setenv("CRAY_MPICH_DIR", str(mpich))
    monkeypatch.setenv("PATH", f"{stand_ins.mpi(tmp_path / 'other', 'openmpi')}:{pals}")
    return mpich, pals


def test_cray_mpich_and_pals_are_found_by_either_name_or_path(cray):
    mpich, pals = cray
    for setting in ("cray", "PALS", mpich, pals / "mpiexec", pals.parent):
        found = find(str(setting), None)
        assert (found.name, found.launcher) == ("Cray MPICH 8.1.32", f"{pals}/mpiexec")
        assert found.library == f"{mpich}/lib-abi-mpich/libmpi.so.12"


def test_cray_mpich_needs_no_launcher_and_pals_may_start_another_library(cray, monkeypatch):
    found = find("pals", "/aurora/lib/libmpi.so.12")
    assert (found.name, found.library) == ("PALS 1.8.0", "/aurora/lib/libmpi.so.12")
    monkeypatch.setenv("PATH", "")
    assert find("cray", None).launcher == ""


@pytest.mark.parametrize("setting", ["cray", "pals"])
def test_without_its_module_cray_mpich_is_not_guessed(cray, monkeypatch, setting):
    monkeypatch.delenv("CRAY_MPICH_DIR")
    with pytest.raises(SeatrialError, match="CRAY_MPICH_DIR is not set"):
        find(setting, None)


def test_a_launcher_that_never_says_its_version_is_ended_and_named(tmp_path, monkeypatch):
    monkeypatch.setattr(mpi_install, "_VERSION_TIMEOUT_S", 1)
    launcher = stand_ins.program(tmp_path / "mpiexec", "exec sleep 600")
    before = set(psutil.Process().children())
    with pytest.raises(SeatrialError, match=f"{launcher} --version did not end in 1 s"):
        find(str(launcher), None)
    until(lambda: have_ended(set(psutil.Process().children()) - before))


def test_neither_input_nor_a_child_of_the_launcher_is_waited_for(tmp_path):
    script = f"cat; sleep 600 & echo $! > {tmp_path}/pid; printf '\\377 (Open MPI) 5.0.7'"
    found = find(str(stand_ins.program(tmp_path / "mpiexec", script)), "/lib")
    psutil.Process(int((tmp_path / "pid").read_text())).kill()
    assert found.name == "Open MPI 5.0.7"
