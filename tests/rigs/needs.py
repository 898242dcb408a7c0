"""What a test needs of its machine. Without it, the test skips and says why.

A program, public data, namespaces and FUSE are only for tests that are marked `full`. CI runs the
others without any of these, so an unmarked test would always skip there.
"""

import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from seatrial.core.system.gpus import gpus
from seatrial.core.system.machine import file_system

running_test = None  # conftest.py keeps this up to date.


def _require_full_marker(needed):
    if running_test and not running_test.get_closest_marker("full"):
        pytest.fail(f"This test needs {needed}, so mark it with @pytest.mark.full", pytrace=False)


def _should_be_there(reason):
    """CI provides it, so there its absence is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(*names):
    """The first of these programs on PATH."""
    _require_full_marker(names[0])
    for path in filter(None, map(shutil.which, names)):
        return path
    return _should_be_there(f"{names[0]} is not installed")


def open_mpi_5():
    """The folder of conda-forge's. It is not on PATH, where it would hide Debian's version 4."""
    _require_full_marker("Open MPI 5")
    if not (folder := Path("/opt/openmpi")).joinpath("bin/mpiexec").exists():
        pytest.skip(f"conda-forge's openmpi is not installed in {folder}")
    return folder


def public_data(name):
    _require_full_marker("public data")
    if not (folder := os.environ.get("SEATRIAL_PUBLIC_DATA")):
        pytest.skip(f"SEATRIAL_PUBLIC_DATA does not name a folder that holds {name}")
    if not (path := Path(folder, name)).exists():
        _should_be_there(f"{path} does not exist")
    return path


def unshare(*kinds):
    """A command prefix that enters new namespaces, as their root."""
    prefix = [program("unshare"), *kinds, *(["--map-root-user"] if os.geteuid() else [])]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip(f"this user may not run unshare {' '.join(kinds)}")
    return prefix


without_gpu = pytest.mark.skipif(bool(gpus()), reason="this machine has a GPU")


def fuse():
    program("fusermount3")
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("this user cannot open /dev/fuse")


def disk(folder):
    if (kind := file_system(folder)["type"]) in ("tmpfs", "ramfs"):
        pytest.skip(f"{folder} is on {kind}, whose pages cannot be evicted")


def memory(size_bytes):
    if psutil.virtual_memory().available < size_bytes:
        pytest.skip(f"less than {size_bytes:,} bytes of memory are free")
