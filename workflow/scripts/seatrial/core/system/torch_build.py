"""Why the installed build of torch cannot use this node's GPUs. It never imports torch."""

import ctypes
import importlib.util
import mmap
import os
import platform
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pynvml

from seatrial.core.system import nvml
from seatrial.core.system.gpus import Maker, gpus, maker_of
from seatrial.core.system.install_command import torch_replacement_command

# The oldest of NVIDIA's drivers for each major version of CUDA. It also runs the later minor ones.
_DRIVERS = {12: "R525", 13: "R580"}
# The CUDA builds of `make setup`, best first: the major version, and the kernels by the host's
# architecture. `torch.cuda.PYTORCH_RELEASES_CODE_CC` has these, and a test compares the two.
CUDA_BUILDS = {
    "cuda": (13, {"x86_64": (75, 80, 86, 90, 100, 120), "aarch64": (80, 90, 100, 110, 120)}),
    "cu126": (12, {"x86_64": (50, 60, 70, 75, 80, 86, 90), "aarch64": (80, 90)}),
}
_KERNEL_LIST = re.compile(
    rb"\0((?:sm_|compute_|gfx)\d[\w:+-]*(?: (?:sm_|compute_|gfx)[\w:+-]+)+)\0"
)
_KFD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


@dataclass(frozen=True)
class Build:
    version: str
    cuda: str = ""
    hip: str = ""
    kernels: tuple[str, ...] = ()  # as in `torch.cuda.get_arch_list()`; empty if not known

    @property
    def maker(self) -> Maker | None:
        return "AMD" if self.hip else "NVIDIA" if self.cuda else None

    def __str__(self) -> str:
        stacks = {"AMD": "ROCm", "NVIDIA": f"CUDA {self.cuda}", None: "CPUs only"}
        return f"torch {self.version} is built for {stacks[self.maker]}"


@dataclass(frozen=True)
class Gpus:
    """A node's GPUs, as far as they decide the build."""

    makers: frozenset[Maker]
    architectures: frozenset[str] = frozenset()  # as `sm_90` or `gfx942`; empty if not known
    driver_cuda: tuple[int, int] | None = None  # the latest CUDA that NVIDIA's driver knows


def mismatch() -> str:
    """What is wrong and what to install, in the same words on all nodes that are alike.

    Empty if the build fits, if there is no GPU or no torch, and wherever the evidence is not
    certain. A driver that does not answer is no fault of the build.
    """
    spec, found = importlib.util.find_spec("torch"), gpus()
    if not (found and spec and spec.origin):
        return ""
    folder = Path(spec.origin).parent
    if not (build := read_build(folder)):
        return ""
    node = _describe([gpu["bus_id"] for gpu in found], frozenset(map(maker_of, found)))
    if build.maker in node.makers and node.architectures:
        build = replace(build, kernels=read_kernels(folder))
    return explain(build, node, platform.machine())


def explain(build: Build, node: Gpus, host: str) -> str:
    """`host` is the CPU's architecture."""
    own = {x for x in node.architectures if x.startswith("gfx") == (build.maker == "AMD")}
    if build.maker not in node.makers:
        why = f"the GPUs are {' and '.join(sorted(node.makers))}'s"
    elif build.cuda and node.driver_cuda and node.driver_cuda[0] < int(build.cuda.split(".")[0]):
        why = "the driver goes up to CUDA {}.{}".format(*node.driver_cuda)
    # One GPU that fits is enough, since the user may hide the others.
    elif build.kernels and own and not any(runs_on(x, build.kernels) for x in own):
        why = f"it has no kernels for {' or '.join(sorted(own))}, only {' '.join(build.kernels)}"
    else:
        return ""
    return f"{build}, and {why}. {_advice(build, node, host)}"


def runs_on(architecture: str, kernels: Collection[str]) -> bool:
    """NVIDIA's machine code serves later GPUs of its generation, and its PTX all later ones."""
    if architecture.startswith("gfx"):
        return any(x.partition(":")[0] == architecture or "generic" in x for x in kernels)
    own = int(architecture.removeprefix("sm_"))
    for kind, digits, variant in re.findall(r"(sm|compute)_(\d+)([af]?)", " ".join(kernels)):
        is_portable = kind == "compute" and not variant
        is_later = own > int(digits) and (is_portable or own // 10 == int(digits) // 10)
        if own == int(digits) or (is_later and variant != "a"):
            return True
    return False


def _advice(build: Build, node: Gpus, host: str) -> str:
    by_hand = "Install a build for these GPUs yourself, as docs/install.md describes."
    if "AMD" in node.makers and build.maker != "AMD":
        return _replacement("rocm")
    if "NVIDIA" not in node.makers:
        return by_hand
    wanted = [x for x in node.architectures if x.startswith("sm_")]
    fitting = {
        name: major
        for name, (major, kernels) in CUDA_BUILDS.items()
        if all(runs_on(x, [f"sm_{n}" for n in kernels.get(host, ())]) for x in wanted)
    }
    for name, major in fitting.items():
        if not node.driver_cuda or major <= node.driver_cuda[0]:
            return _replacement(name)
    if not fitting:
        return by_hand
    name, major = min(fitting.items(), key=lambda x: x[1])
    update = f"Update the driver to {_DRIVERS[major]} or later"
    if not build.cuda.startswith(f"{major}."):
        then = _replacement(name)
        return f"{update}, and {then[0].lower()}{then[1:]}"
    return f"{update}, or put NVIDIA's cuda-compat package on LD_LIBRARY_PATH."


def _replacement(name: str) -> str:
    if command := torch_replacement_command(name):
        return f"Run: {command}"
    return f"Install the {name} build of torch and torchvision, as docs/install.md describes."


def read_build(folder: Path) -> Build | None:
    """From torch's version.py. The package's own version names no CUDA if it came from PyPI."""
    try:
        text = (folder / "version.py").read_text("utf-8", errors="replace")
    except OSError:
        return None
    facts = dict(re.findall(r"""^(\w+)(?::[^=\n]*)? *= *['"]([^'"\n]*)['"]""", text, re.MULTILINE))
    if "__version__" not in facts:
        return None
    return Build(facts["__version__"], facts.get("cuda", ""), facts.get("hip", ""))


def read_kernels(folder: Path) -> tuple[str, ...]:
    """The list that `torch.cuda.get_arch_list()` returns is one string in this library."""
    with (
        suppress(OSError, ValueError),
        (folder / "lib/libtorch_python.so").open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        for start in (b"\0sm_", b"\0gfx"):
            at = -1
            while (at := content.find(start, at + 1)) >= 0:
                if listed := _KERNEL_LIST.match(content[at : at + 1024]):
                    return tuple(listed[1].decode().split())
    return ()


def _describe(bus_ids: list[str], makers: frozenset[Maker]) -> Gpus:
    handles = filter(None, map(nvml.handle, bus_ids))
    capabilities = filter(None, (nvml.ask(x, "CudaComputeCapability") for x in handles))
    architectures = {f"sm_{major}{minor}" for major, minor in capabilities}
    if "AMD" in makers and "HSA_OVERRIDE_GFX_VERSION" not in os.environ:
        architectures |= _amd_architectures()
    number = _driver_cuda() if "NVIDIA" in makers else 0
    driver_cuda = (number // 1000, number % 1000 // 10) if number else None
    return Gpus(makers, frozenset(architectures), driver_cuda)


def _amd_architectures() -> set[str]:
    """The kernel writes gfx90a as 90010, and 0 for a CPU."""
    found = set()
    for path in _KFD_NODES.glob("*/properties"):
        with suppress(OSError):
            properties = path.read_text(errors="replace")
            if match := re.search(r"gfx_target_version (\d+)(\d\d)(\d\d)\b", properties):
                found.add(f"gfx{match[1]}{int(match[2]):x}{int(match[3]):x}")
    return found


def _driver_cuda() -> int:
    """As 12040 for 12.4. The library that torch would load decides: cuda-compat's is newer."""
    with suppress(OSError, AttributeError):
        number = ctypes.c_int()
        if ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(number)) == 0:
            return number.value
    with suppress(pynvml.NVMLError):
        return int(pynvml.nvmlSystemGetCudaDriverVersion())
    return 0
