"""Find an MPI: a launcher, and the library that belongs to it."""

import os
import re
import shutil
import signal
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Literal

from seatrial.core.document import Record
from seatrial.core.errors import SeatrialError

Kind = Literal["mpich", "openmpi", "intel", "cray", "pals"]
NAMES: dict[Kind, str] = {
    "openmpi": "Open MPI",
    "intel": "Intel MPI",
    "mpich": "MPICH",
    "cray": "Cray MPICH",  # under srun or PALS
    "pals": "PALS",  # with another library of MPICH's family
}
# What each launcher says of itself. Intel's descends from MPICH's, so it is tried first.
_VERSIONS: dict[Kind, str] = {
    "openmpi": r"\((?:Open MPI|OpenRTE)\) (\S+)",
    "intel": r"Intel\(R\) MPI.*Version (\S+)",
    "mpich": r"HYDRA build details:\s+Version:\s+(\S+)",
    "pals": r"(?m)^mpi(?:exec|run) version (\d\S*)",
}
_VERSION_TIMEOUT_S = 20
_CRAY_LIBRARY = "lib-abi-mpich/libmpi.so.12"  # The one in lib/ has the compiler in its name.
_LIBRARIES: dict[Kind, list[str]] = {
    "openmpi": ["libmpi.so.40"],
    "intel": ["release/libmpi.so.12", "libmpi.so.12"],
    "mpich": ["libmpich.so.12", "libmpi.so.12"],
}


class NoLauncherError(SeatrialError):
    """None of the kind that was asked for."""


class Mpi(Record):
    kind: Kind
    version: str
    launcher: str  # empty if only srun can start its ranks
    library: str

    @property
    def name(self) -> str:
        return f"{NAMES[self.kind]} {self.version}"

    @property
    def uses_pals(self) -> bool:
        """Outside SLURM."""
        return self.kind in ("cray", "pals")


def bundled() -> Mpi:
    """The `mpich` wheel's. A launcher found on PATH might not match its library."""
    try:
        wheel = metadata.distribution("mpich")
    except metadata.PackageNotFoundError:
        raise SeatrialError("The mpich package is not installed; set cluster.mpi.") from None
    files = {file.name: os.path.abspath(file.locate()) for file in wheel.files or ()}
    return Mpi(
        kind="mpich",
        version=wheel.version,
        launcher=files["mpiexec"],
        library=files["libmpi.so.12"],
    )


def find(setting: str | None, library: str | None, key: str = "cluster.mpi") -> Mpi:
    """`setting` is a kind to look for on PATH, a launcher, or the folder of an installation.

    `key` is where the user gave it.
    """
    if setting is None:
        return bundled().model_copy(update={"library": library} if library else {})
    wanted, folder = setting.lower().replace(" ", ""), Path(os.path.expanduser(setting))
    if wanted == "cray":
        return _cray(_loaded_cray(), library, _pals_on_path(key), key)
    if wanted not in NAMES and (folder / _CRAY_LIBRARY).exists():
        return _cray(folder.absolute(), library, _pals_on_path(key), key)
    if wanted in NAMES:
        launchers = on_path(f"mpiexec.{wanted}", "mpiexec", "mpirun")
    else:
        launchers = _programs([folder / "bin/mpiexec", folder / "mpiexec", folder])
    for launcher in launchers:
        kind, version = _identify(launcher, key)
        if kind is None or (wanted in NAMES and wanted != kind):
            continue
        if kind != "pals":
            library = library or _library(kind, launcher)
        elif not library or _cray_version(library):
            return _cray(_loaded_cray(), library, launcher, key)
        return Mpi(kind=kind, version=version, launcher=launcher, library=library)
    raise NoLauncherError(
        f"{key}: found no launcher of Open MPI, MPICH, Intel MPI or PALS for '{setting}'. Load its "
        f"module and give one of {', '.join(NAMES)}, or give the path of its mpiexec."
    )


def on_path(*names: str) -> list[str]:
    """The launchers of these names on PATH. The wheel's, which is often first, is left out."""
    ours = os.path.realpath(sysconfig.get_path("scripts"))
    folders = [Path(x) for x in os.get_exec_path() if os.path.realpath(x) != ours]
    return _programs(folder / name for folder in folders for name in names)


def _programs(paths: Iterable[Path]) -> list[str]:
    return [os.path.abspath(found) for path in paths if (found := shutil.which(path))]


def _identify(launcher: str, key: str) -> tuple[Kind | None, str]:
    """The kind and version. A site's wrapper may wait for input, a server or a hung mount."""
    # A pipe would stay open for as long as any child of the launcher lives.
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        process = subprocess.Popen(
            # Popen itself would wait for a program on a hung mount to load.
            ["/bin/sh", "-c", 'exec "$0" --version', launcher],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            process.wait(_VERSION_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise SeatrialError(
                f"{key}: {launcher} --version did not end in {_VERSION_TIMEOUT_S} s. See what it "
                "waits for, or give the path of another launcher."
            ) from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        output.seek(0)
        said = output.read()
    for kind, pattern in _VERSIONS.items():
        if match := re.search(pattern, said):
            return kind, match[1]
    return None, ""


def _pals_on_path(key: str) -> str:
    return next((x for x in on_path("mpiexec") if _identify(x, key)[0] == "pals"), "")


def _loaded_cray() -> Path | None:
    return Path(folder) if (folder := os.environ.get("CRAY_MPICH_DIR")) else None


def _cray_version(library: str) -> str | None:
    """A folder named `default` is a link to that of a version."""
    match = re.search(r"/cray/pe/mpich/(\d[^/]*)/", f"{os.path.realpath(library)} {library}")
    return match[1] if match else None


def _cray(folder: Path | None, library: str | None, launcher: str, key: str) -> Mpi:
    """Cray MPICH has no launcher of its own to ask, so its version is that of its folder."""
    if not (library or (folder and (folder / _CRAY_LIBRARY).exists())):
        where = f"{folder} has no {_CRAY_LIBRARY}" if folder else "CRAY_MPICH_DIR is not set"
        raise SeatrialError(
            f"{key}: found no library of Cray MPICH, as {where}. Load the module cray-mpich, or "
            "set cluster.mpi_library."
        )
    library = library or f"{folder}/{_CRAY_LIBRARY}"
    loaded = _loaded_cray()
    is_loaded = loaded and Path(library).is_relative_to(loaded)
    version = _cray_version(library) or (is_loaded and os.environ.get("CRAY_MPICH_VERSION"))
    return Mpi(kind="cray", version=version or "unknown", launcher=launcher, library=library)


def _library(kind: Kind, launcher: str) -> str:
    prefix = Path(launcher).resolve().parents[1]
    for folder in (f"lib/{sysconfig.get_config_var('MULTIARCH')}", "lib64", "lib"):
        for name in _LIBRARIES[kind]:
            if (path := prefix / folder / name).exists():
                return str(path)
    raise SeatrialError(
        f"Found {launcher}, but no {_LIBRARIES[kind][-1]} under {prefix}. Set cluster.mpi_library."
    )
