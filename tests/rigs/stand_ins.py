"""Installations of MPIs that the tests' machine lacks, laid out as the real ones are."""

from pathlib import Path

from seatrial.core.system.mpi_install import bundled

_SAYS = {
    "openmpi": ("mpirun (Open MPI) 5.0.7", "libmpi.so.40"),
    "mpich": ("HYDRA build details:\n    Version:    4.2.3", "libmpi.so.12"),
}
# Takes only flags that PALS's mpiexec has, needs a PBS job as it does, and starts the ranks here.
_PALS = """
[ "$1" = --version ] && echo 'mpiexec version 1.8.0 revision 0123abc built today' && exit
while :; do
    case $1 in
        -n) ranks=$2; shift 2 ;;
        --hostfile | --ppn | --cpu-bind) shift 2 ;;
        --no-transfer) shift ;;
        -*) echo "mpiexec: unrecognized option '$1'"; seq 60; exit 1 ;;
        *) break ;;
    esac
done
[ "$PBS_JOBID" ] || exit 127
exec '{hydra}' -launcher fork -n "$ranks" "$@"
"""


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def mpi(prefix, kind):
    """One that only says its version. Gives the folder for PATH."""
    version, library = _SAYS[kind]
    for name in ("mpirun", "mpiexec"):
        program(prefix / "bin" / name, f"echo '{version}'")
    (prefix / "lib").mkdir()
    (prefix / "lib" / library).touch()
    return prefix / "bin"


def pals(root):
    """Gives the folder for PATH."""
    script = _PALS.format(hydra=bundled().launcher)
    return program(root / "opt/cray/pals/1.8/bin/mpiexec", script).parent


def cray_mpich(root):
    """Gives CRAY_MPICH_DIR. Its library is the wheel's."""
    folder = Path(root, "opt/cray/pe/mpich/8.1.32/ofi/gnu/12.3")
    folder.mkdir(parents=True)
    (folder / "lib-abi-mpich").symlink_to(Path(bundled().library).parent)
    return folder
