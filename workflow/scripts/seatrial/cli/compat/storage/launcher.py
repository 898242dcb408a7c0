"""Turn --mpi-bin, --mpi-params and --mpi-btl into a campaign's launcher settings."""

import os
import re
import shutil
from argparse import Namespace

from seatrial.campaign import allocation
from seatrial.campaign.allocation import Allocation
from seatrial.cli.compat.storage.log import CommandError, log
from seatrial.core.system import mpi_install

_OPEN_MPI_FLAG = re.compile(r"(?<![\w-])--?(g|prte|pmix)?mca\b")
_VARIABLES = {"mpirun": "MPI_RUN_BIN", "mpiexec": "MPI_EXEC_BIN"}
_OPEN_MPI_TRANSPORTS = {x: f"--mca btl {x},self" for x in ("vader", "tcp")}
# The others use shared memory within a host unless they are told not to.
_TCP = {
    "mpich": "-genv MPIR_CVAR_NOLOCAL 1 -genv UCX_TLS tcp,self -genv FI_PROVIDER tcp",
    "intel": "-genv I_MPI_FABRICS ofi -genv FI_PROVIDER tcp",
}


def _starts_ranks(options: Namespace) -> bool:
    return options.command in ("datagen", "run")


def held_allocation(options: Namespace) -> Allocation | None:
    """With srun, the ranks are steps of the job that the user holds."""
    if not (_starts_ranks(options) and options.mpi_bin == "srun"):
        return None
    if not os.environ.get("SLURM_JOB_ID"):
        raise CommandError(
            "--mpi-bin srun starts the ranks inside a SLURM job, and this shell is in none. Run "
            "the command under `salloc --exclusive` or `sbatch --exclusive`."
        )
    return allocation.held()


def settings(options: Namespace, hosts: int) -> dict[str, str | None]:
    """The campaign's `cluster.mpi` and `cluster.launcher_flags`."""
    if not _starts_ranks(options):
        return {}
    launcher = _launcher(options)
    flags = [_transport(options, launcher, hosts), options.mpi_params]
    return {"mpi": launcher, "launcher_flags": " ".join(filter(None, flags)) or None}


def _launcher(options: Namespace) -> str | None:
    """Its path, or None for the wheel's."""
    name, is_v3 = options.mpi_bin or "", options.dialect == "v3.0"
    if "/" in name:
        return name
    if name == "srun":
        return None
    if is_v3 and (path := os.environ.get(_VARIABLES[name or "mpirun"])):
        return shutil.which(path) or path
    if _OPEN_MPI_FLAG.search(options.mpi_params or ""):  # No other launcher takes it.
        try:
            return mpi_install.find("openmpi", os.environ.get("MPI4PY_LIBMPI"), "--mca").launcher
        except mpi_install.NoLauncherError:
            raise CommandError(
                "--mpi-params has --mca, a flag of Open MPI, whose mpirun is not on PATH. Load "
                "its module, or leave the flag out."
            ) from None
    # Only an MPICH can start the ranks in a container, so there the wheel's is not passed over.
    on_hosts = options.exec_type == "mpi"
    site_launcher = next(iter(mpi_install.on_path(name or "mpirun")), None) if on_hosts else None
    if not name:  # The flags were written for v3.0's default, the site's mpirun.
        return site_launcher if is_v3 and options.mpi_params else None
    if not (launcher := site_launcher or shutil.which(name)):
        log.warning(f"Warning: {name} is not on PATH, so the mpich wheel's is used.")
    return launcher


def _transport(options: Namespace, launcher: str | None, hosts: int) -> str:
    if (wanted := options.mpi_btl) == "auto":
        return ""
    if hosts > 1:
        log.warning("Warning: --mpi-btl has no effect on several hosts, as in mlpstorage.")
        return ""
    kind = mpi_install.find(launcher, os.environ.get("MPI4PY_LIBMPI"), "--mpi-bin").kind
    if kind == "openmpi":
        return _OPEN_MPI_TRANSPORTS[wanted]
    if wanted == "tcp" and (kind not in _TCP or held_allocation(options)):
        raise CommandError("--mpi-btl tcp is not supported under srun or PALS. Leave it out.")
    return _TCP[kind] if wanted == "tcp" else ""
