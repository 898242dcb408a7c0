"""`make setup` and `make bundle` with the real pip, on a tiny project and a local index."""

import importlib.metadata
import os
import shutil
import sys
import sysconfig
import venv
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from bootstrap.bundle import Bundle
from bootstrap.choice import Choice
from bootstrap.errors import SetupError
from bootstrap.make_bundle import make_bundle
from bootstrap.target import Target
from tests.rigs import needs, wheels
from tests.rigs.site import CHECKOUT, Site

PYPROJECT = """
[build-system]
requires = []
build-backend = "wheels"
backend-path = ["."]

[project]
dependencies = ["native", "connection_pool", "torch>=2"]

[project.optional-dependencies]
dev = ["seatrial[models]", "pytest"]
models = ["torchvision"]
"""
PIP = importlib.metadata.distribution("pip")
CONSTRAINTS = f"torch==2.0\ntorchvision==0.2\nsympy==1\npip=={PIP.version}\n"


@pytest.fixture
def clone(tmp_path):
    """Its path has all that a shell or a locale could trip over."""
    pypi, site = tmp_path / "pypi", Site(tmp_path / 'Bob\'s "équipe" $x')
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(CHECKOUT / "bootstrap", site.folder / "bootstrap", ignore=ignored)
    for path in (CHECKOUT / "Makefile", wheels.__file__):
        shutil.copy(path, site.folder)
    (site.folder / "pyproject.toml").write_text(PYPROJECT)
    (site.folder / "constraints.txt").write_text(CONSTRAINTS)
    (site.folder / "workflow/scripts").mkdir(parents=True)
    (site.folder / "workflow/scripts/seatrial.py").write_text("def main(): print('It runs.')")

    for name in ("sympy", "pytest", "connection_pool", "editables", "for_arm", "for_new"):
        wheels.write(pypi, name, "1")
    conditions = ["for_arm; platform_machine == 'aarch64'", "for_new; python_version == '3.99'"]
    for machine in ("x86_64", "aarch64"):
        for glibc in ("2_17", "2_34"):
            wheels.write(pypi, "native", "1", conditions, tag=f"manylinux_{glibc}_{machine}")
    for index, build, library in (
        (pypi, "", "cudnn_cu13"),
        (tmp_path / "pytorch/cu126", "+cu126", "cudnn_cu12"),
    ):
        wheels.write(index, library, "9", files={"nvidia/cudnn.so": library})
        wheels.write(index, "sympy", "0.9")
        wheels.write(index, "torch", f"2.0{build}", [library, "sympy"])
        wheels.write(index, "torchvision", f"0.2{build}", ["torch"])
    site.environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "LC_ALL": "C",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": pypi.as_uri(),
        "PIP_COMPILE": "0",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "TORCH_INDEX": (tmp_path / "pytorch").as_uri(),
    }
    return site


def make(site, *words, fails=False):
    return site.run(needs.program("make"), f"PYTHON={sys.executable}", *words, fails=fails)


def packages(site):
    return Path(sysconfig.get_path("purelib", "venv", {"base": site.folder / ".venv"}))


def installed(site):
    found = importlib.metadata.distributions(path=[str(packages(site))])
    return {x.name: x.version for x in found if x.name != "pip"}


def lend_pip(site):
    """That saves the seconds that it takes to install and compile it."""
    venv.create(site.folder / ".venv", symlinks=True)
    for name in ("pip", f"pip-{PIP.version}.dist-info"):
        (packages(site) / name).symlink_to(PIP.locate_file(name))


@pytest.mark.full
def test_a_choice_of_torch_takes_effect_and_lasts(clone):
    lend_pip(clone)
    clone.environment["TORCH"] = "2.1.0"  # as the guide of another project has it
    assert "TORCH is ignored" in make(clone, "setup")
    base = {"seatrial": "1", "native": "1", "connection_pool": "1"}
    base |= {"for_arm": "1"} if Target.here().architecture == "aarch64" else {}
    tools = base | {"pytest": "1", "sympy": "1"}
    assert installed(clone) == tools | {"torch": "2.0", "torchvision": "0.2", "cudnn_cu13": "9"}

    earlier = installed(clone)
    assert "TORCH_INDEX" in make(clone, "setup", "TORCH=rocm", fails=True)  # The index lacks it.
    assert "Nothing to be done" in make(clone, "setup")
    assert installed(clone) == earlier

    make(clone, "setup", "TORCH=cu126")
    older = {"torch": "2.0+cu126", "torchvision": "0.2+cu126", "cudnn_cu12": "9"}
    assert installed(clone) == tools | older
    assert (packages(clone) / "nvidia/cudnn.so").read_text() == "cudnn_cu12"

    with zipfile.ZipFile(wheels.write(clone.folder, "plugin", "1", ["seatrial", "sympy"])) as own:
        own.extractall(packages(clone))
    make(clone, "setup", "TORCH=none")
    assert installed(clone) == (expected := base | {"plugin": "1", "sympy": "1"})

    (clone.folder / "constraints.txt").touch()  # as a pull would
    assert "It runs." in make(clone, "run")
    assert "make setup TORCH=cpu" in make(clone, "test", "LANES=", fails=True)
    assert installed(clone) == expected
    clone.run(".venv/bin/python", "-m", "pip", "check")  # or the next plugin would bring torch
    assert "It runs." in clone.run("bash", "-c", "source .venv/bin/activate && seatrial")


@pytest.mark.full
def test_a_run_after_a_failed_set_up_tries_the_same_choice(clone):
    lend_pip(clone)
    make(clone, "setup", "TORCH=rocm", fails=True)
    assert "Installing TORCH=rocm" in make(clone, "run", fails=True)
    assert installed(clone) == {}


@pytest.mark.full
def test_a_bundle_holds_what_its_target_needs_and_installs_only_there(clone, tmp_path):
    files = {str(x): x.read_binary() for x in PIP.files if x.parts[0] == "pip" and x.hash}
    wheels.write(tmp_path / "pypi", "pip", PIP.version, files=files)
    words = ("bundle", "TORCH=cu126", "EXTRAS=models", "FOR_PYTHON=3.99", "FOR_ARCH=aarch64")
    make(clone, *words)
    bundle = Bundle.load(clone.folder / "dist/bundle")
    assert {x.name.removesuffix("-py3-none-any.whl") for x in bundle.wheels.iterdir()} == {
        *("seatrial-1", f"pip-{PIP.version}", "editables-1", "connection_pool-1", "sympy-1"),
        *("torch-2.0+cu126", "torchvision-0.2+cu126", "cudnn_cu12-9", "for_arm-1", "for_new-1"),
        "native-1-py3-none-manylinux_2_17_aarch64.whl",
    }
    said = clone.run(sys.executable, "dist/bundle/install.py", "new", fails=True)
    assert f"FOR_PYTHON={Target.here().python} FOR_ARCH={Target.here().architecture}" in said
    assert not (clone.folder / "new").exists()

    # Relabelled for this machine, which only `native` would notice.
    shutil.copy(
        next(tmp_path.glob(f"pypi/native/*2_17_{Target.here().architecture}.whl")), bundle.wheels
    )
    Bundle.seal(bundle.folder, bundle.choice, Target.here())
    shutil.rmtree(tmp_path / "pypi")
    shutil.rmtree(tmp_path / "pytorch")
    lend_pip(clone)
    said = make(clone, "setup", "BUNDLE=dist/bundle", "TORCH=none", fails=True)
    assert "holds TORCH=cu126" in said
    assert "It runs." in make(clone, "run", "BUNDLE=dist/bundle")
    assert installed(clone)["torch"] == "2.0+cu126"
    assert Choice.load(clone.folder / ".venv/choice.json").bundle == str(bundle.folder)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"TORCH": "tpu"}, "one of cuda, cu126, cu132, rocm, cpu, none, not 'tpu'"),
        ({"EXTRAS": "models,gpu"}, "among models, .* and 'gpu' is not"),
        ({"TORCH": "none", "EXTRAS": "models"}, "models needs torch"),
        ({"FOR_PYTHON": "3.9"}, "3.11 or later"),
        ({"FOR_ARCH": "ppc64le"}, "x86_64 or aarch64"),
        ({"FOR_GLIBC": "2.17"}, "2.28 or later"),
    ],
)
def test_a_wrong_value_is_refused_with_the_choices(tmp_path, variables, cause):
    with pytest.raises(SetupError, match=cause):
        make_bundle(variables | {"BUNDLE": str(tmp_path / "bundle")})
    assert list(tmp_path.iterdir()) == []


def sealed(folder, target=None):
    (folder / "a.whl").write_text("whole")
    Bundle.seal(folder, Choice("none", ()), target or Target.here())
    return Bundle.load(folder)


@pytest.mark.parametrize("is_bundle", [False, True])
def test_a_bundle_replaces_none_of_the_users_files(tmp_path, is_bundle):
    if is_bundle:
        sealed(tmp_path)
    (tmp_path / "mine.txt").touch()
    with pytest.raises(SetupError, match="It is left as it is"):
        make_bundle({"BUNDLE": str(tmp_path)})


@pytest.mark.parametrize("change", [{"python": "3.99"}, {"architecture": "x"}, {"glibc": "2.99"}])
def test_a_bundle_for_another_machine_is_refused(tmp_path, change):
    sealed(tmp_path, replace(Target.here(), glibc="2.9")).check()
    with pytest.raises(SetupError, match="Make one with: make bundle TORCH=none"):
        sealed(tmp_path, replace(Target.here(), **change)).check()


def test_a_wheel_that_was_damaged_on_the_way_is_named(tmp_path):
    bundle = sealed(tmp_path)
    (tmp_path / "a.whl").write_text("wh0le")
    with pytest.raises(SetupError, match=r"a\.whl is missing or damaged"):
        bundle.check()


def test_an_extra_brings_those_that_it_names_under_their_conditions():
    asked = Choice().with_default_extras("dev").requirements()
    names = {Requirement(x).name for x in asked}
    assert {"snakemake", "pytest", "torchvision", "gguf", "pymilvus"} < names
    assert not names & {"torch", "seatrial"}
    (mlx,) = (Requirement(x).marker for x in asked if x.startswith("mlx[cpu]"))
    machines = [("linux", "x86_64"), ("linux", "aarch64"), ("darwin", "x86_64")]
    found = [mlx.evaluate({"sys_platform": x, "platform_machine": y}) for x, y in machines]
    assert found == [True, False, False]
