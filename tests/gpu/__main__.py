"""What `make test-gpu` runs: `python -m tests.gpu [PART...]`. It installs nothing."""

import os
import subprocess
import sys
import time
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

# By the name to import, each with its name on PyPI.
NEEDED = {
    "torch": "torch",
    "numpy": "numpy",
    "pydantic": "pydantic",
    "psutil": "psutil",
    "yaml": "pyyaml",
    "pynvml": "nvidia-ml-py",
    "ClusterShell": "clustershell",
    "fastcrc": "fastcrc",
    "cryptography": "cryptography",
    "mpi4py": "mpi4py",
    "pytest": "pytest",
}
TARGETS = ("gemm", "copies", "stream", "floors")
TESTS = {x.stem.removeprefix("test_"): x for x in sorted(Path(__file__).parent.glob("test_*.py"))}


def command(part):
    if part in TARGETS:
        return [sys.executable, "-m", "benchmarks.gpu", part]
    return [sys.executable, "-m", "pytest", "-pno:cacheprovider", "--durations=3", str(TESTS[part])]


def has_mpi_library():
    files = metadata.distribution("mpich").files or ()
    return any(x.name == "libmpi.so.12" and x.locate().exists() for x in files)


def why_not(parts):
    if unknown := [part for part in parts if part not in (*TARGETS, *TESTS)]:
        return f"PART is among {', '.join([*TESTS, *TARGETS])}, and '{unknown[0]}' is not."
    if sys.version_info < (3, 11):  # noqa: UP036
        return f"{sys.executable} is older than Python 3.11."
    absent = [package for module, package in NEEDED.items() if not find_spec(module)]
    if not any(metadata.distributions(name="mpich")):  # It has no module.
        absent.append("mpich")
    if absent:
        return f"{sys.executable} lacks these packages: {' '.join(absent)}"
    if not has_mpi_library():
        return "mpich has lost its library, as `pip install --target` drops it. Use --prefix."
    from seatrial.core.system import gpus, torch_build

    return torch_build.mismatch() if gpus.gpus() else "This machine has no GPU."


def main(words):
    parts = " ".join(words).replace(",", " ").split() or [*TESTS, *TARGETS]
    if reason := why_not(parts):
        sys.exit(f"error: {reason}")
    lines, statuses = [], []
    # Another project's plugins for pytest have no bearing on these tests.
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    # The cases run in folders of their own.
    folders = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, folders))
    for part in parts:
        print(f"\n# {part}", flush=True)
        began_s = time.monotonic()
        statuses.append(status := subprocess.run(command(part), env=environment).returncode)
        took_s = time.monotonic() - began_s
        lines.append(f"{part}: {'FAILED' if status else 'passed'} in {took_s:.0f} s")
    print("", *lines, sep="\n")
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
