import sys
from pathlib import Path

import pytest
import torch

from bootstrap.choice import BUILDS
from seatrial.core.system import install_command, torch_build
from seatrial.core.system.gpus import amd_model
from seatrial.core.system.install_command import torch_replacement_command as replacement
from seatrial.core.system.torch_build import Build, Gpus, explain, runs_on
from seatrial.suites.inventory.settings import Expect
from tests.rigs import machines, needs

CUDA_13 = Build("2.14.1+cu130", "13.0", kernels=("sm_75", "sm_80", "sm_90", "sm_100", "sm_120"))
CUDA_12 = Build("2.14.1+cu126", "12.6", kernels=("sm_70", "sm_80", "sm_90"))
ROCM = Build("2.14.1+rocm7.2", hip="7.2.1", kernels=("gfx90a", "gfx942:xnack-"))
CPU = Build("2.14.1+cpu")


def nvidia(architectures, driver_cuda):
    return Gpus(frozenset({"NVIDIA"}), frozenset(architectures.split()), driver_cuda)


def amd(architecture):
    return Gpus(frozenset({"AMD"}), frozenset({architecture}))


@pytest.mark.parametrize(
    ("build", "node", "cause", "advice"),
    [
        (CUDA_13, nvidia("sm_90", (12, 8)), "up to CUDA 12.8", "Run: make setup TORCH=cu126"),
        (CUDA_13, nvidia("sm_70", (13, 0)), "no kernels for sm_70", "Run: make setup TORCH=cu126"),
        (CUDA_12, nvidia("sm_100", (13, 0)), "no kernels for sm_100", "Run: make setup TORCH=cuda"),
        (CUDA_13, nvidia("sm_100", (12, 8)), "12.8", "R580 or later, or put NVIDIA's cuda-compat"),
        (CUDA_12, nvidia("sm_100", (12, 8)), "sm_100", "R580 or later, and run: make setup TORCH"),
        (CUDA_13, nvidia("sm_80", (11, 4)), "11.4", "R525 or later, and run: make setup TORCH=cu1"),
        (CUDA_13, nvidia("sm_37", (13, 0)), "sm_37", "yourself"),
        (CUDA_13, amd("gfx942"), "the GPUs are AMD's", "Run: make setup TORCH=rocm"),
        (CPU, amd("gfx942"), "CPUs only", "Run: make setup TORCH=rocm"),
        (CPU, nvidia("", None), "the GPUs are NVIDIA's", "Run: make setup TORCH=cuda"),
        (ROCM, nvidia("sm_90", (12, 2)), "built for ROCm", "Run: make setup TORCH=cu126"),
        (ROCM, amd("gfx950"), "no kernels for gfx950", "yourself"),
    ],
)
def test_a_wrong_build_is_named_with_one_that_works(monkeypatch, build, node, cause, advice):
    monkeypatch.setattr(install_command, "_chosen", lambda: install_command._Chosen("cuda"))
    text = explain(build, node, "x86_64")
    assert cause in text
    assert advice in text


@pytest.mark.parametrize(
    ("build", "node"),
    [
        (CUDA_12, nvidia("sm_90", (12, 0))),  # an older minor version
        (CUDA_12, nvidia("sm_90", (13, 1))),
        (CUDA_13, nvidia("sm_103", (13, 0))),  # A B300 runs a B200's kernels.
        (CUDA_13, nvidia("sm_61 sm_90", (13, 0))),  # with a card for the display
        (CUDA_13, nvidia("", None)),  # The driver does not answer.
        (Build("2.11.0a0", "13.0"), nvidia("sm_70", (13, 0))),  # Its kernels are not known.
        (ROCM, amd("gfx942")),
    ],
)
def test_a_build_that_may_work_is_never_held_back(build, node):
    assert explain(build, node, "x86_64") == ""


@pytest.mark.parametrize(
    ("kernel", "served"),
    [
        ("sm_100", "100 103"),
        ("sm_100a", "100"),
        ("sm_103", "103"),
        ("compute_100", "100 103 120"),
        ("compute_100f", "100 103"),
    ],
)
def test_kernels_serve_the_gpus_that_cuda_says(kernel, served):
    assert [
        x for x in ("90", "100", "103", "120") if runs_on(f"sm_{x}", [kernel])
    ] == served.split()


def test_the_installed_build_is_read_as_torch_reports_it(tmp_path):
    folder = Path(torch.__file__).parent
    stacks = torch.version.cuda or "", torch.version.hip or ""
    assert torch_build.read_build(folder) == Build(str(torch.__version__), *stacks)
    flags = torch._C._cuda_getArchFlags() if torch.backends.cuda.is_built() else ""
    assert torch_build.read_kernels(folder) == tuple(flags.split())
    assert (torch_build.read_build(tmp_path), torch_build.read_kernels(tmp_path)) == (None, ())


def test_the_advised_builds_are_those_of_make_setup_with_torchs_own_kernels():
    assert {*torch_build.CUDA_BUILDS, "rocm"} <= set(BUILDS)
    for name, version in (("cuda", "13.0"), ("cu126", "12.6")):
        major, kernels = torch_build.CUDA_BUILDS[name]
        assert version.startswith(f"{major}.")
        released = torch.cuda.PYTORCH_RELEASES_CODE_CC[version]
        assert {host: set(x) for host, x in kernels.items()} == released


@pytest.mark.parametrize("name", ["", "AMD Instinct MI300X OAM", "MI300XHF", "Aqua Vanjaram"])
def test_an_mi300x_has_one_name_whatever_its_board_says(name):
    assert amd_model("0x74a1", name) == "AMD Instinct MI300X"
    facts = {"gpus": [{"model": amd_model("0x74a1", name)}], "memory_bytes": 1, "rdma_ports": []}
    assert not Expect(gpu_model="MI300X").shortfall("n1", facts)
    assert Expect(gpu_model="MI325X").shortfall("n1", facts)


def test_an_unknown_card_of_amds_keeps_what_is_known_of_it():
    assert amd_model("0x7777", "MI455X OAM") == "AMD Instinct MI455X"
    assert amd_model("0x7777", "Radeon PRO V710") == "AMD Radeon PRO V710"
    assert amd_model("0x7777", "") == "AMD device 0x7777"


ASK = """
import sys
from seatrial.core.system import gpus, torch_build
print(gpus.gpus()[0]["model"], torch_build.mismatch() or "fits", sep=": ")
assert "torch" not in sys.modules
"""


@pytest.mark.full
@pytest.mark.parametrize(
    ("kind", "driver", "has_compat", "ending"),
    [
        ("dgx-h100", 580, False, "HBM3: fits"),
        ("dgx-h100", 570, False, f"up to CUDA 12.8. Run: {replacement('cu126')}"),
        ("dgx-h100", 570, True, "HBM3: fits"),
        ("mi300x", 580, False, f"the GPUs are AMD's. Run: {replacement('rocm')}"),
    ],
)
def test_the_driver_is_asked_without_torch(site, kind, driver, has_compat, ending):
    (site.folder / "torch").mkdir()
    (site.folder / "torch/__init__.py").touch()
    (site.folder / "torch/version.py").write_text("__version__ = '2.14.1'\ncuda = '13.0'\n")
    # Without the symbol, this hides the library of a driver that the machine may really have.
    code = "int cuDriverGetVersion(int *v) { *v = 13000; return 0; }" if has_compat else "int x;"
    (site.folder / "cuda.c").write_text(code)
    gcc = [needs.program("gcc"), "-shared", "-fPIC"]
    site.run(*gcc, "-Wl,-soname,libcuda.so.1", "-o", "libcuda.so.1", "cuda.c")
    site.prefix = machines.build(kind, site.folder / "machine", driver=driver).prefix
    output = site.run("env", "LD_PRELOAD=./libcuda.so.1", sys.executable, "-c", ASK)
    assert output.strip().endswith(ending)
    assert output.startswith("AMD Instinct MI300X:") == (kind == "mi300x")
