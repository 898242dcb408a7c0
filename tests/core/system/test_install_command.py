"""The advice in a message about a missing package. tests/cli/test_plan.py has the plan's."""

import importlib.util
import re
import shlex
import sys
from importlib import metadata

import pytest

from bootstrap.bundle import MANIFEST, Bundle
from bootstrap.choice import Choice
from bootstrap.target import Target
from seatrial.core.system.install_command import install_command, torch_replacement_command
from seatrial.core.system.torch_build import Build, Gpus, explain
from seatrial.suites.inference.providers.table import provider_named
from seatrial.suites.vectordb.specs import Place


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """One that `make setup` did not build."""
    monkeypatch.setattr(sys, "prefix", str(tmp_path))


def test_a_message_installs_the_packages_of_its_extra(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name == "torch")
    messages = {
        "onnxruntime-genai": provider_named("OrtGenAI").lacking(),
        "pymilvus": Place(collection="a", address=None, folder="b").lacking,
    }
    for package, message in messages.items():
        words = shlex.split(message.partition("To install: ")[2])
        assert words[:4] == [sys.executable, "-m", "pip", "install"]
        assert any(word.startswith(package) for word in words[4:])


@pytest.fixture
def venv(monkeypatch, tmp_path):
    """The .venv of a clone at `tmp_path`."""
    (folder := tmp_path / ".venv").mkdir()
    monkeypatch.setattr(sys, "prefix", str(folder))
    return folder


@pytest.mark.parametrize(
    ("earlier", "extras", "build", "expected"),
    [
        (Choice(), ["mlx"], "", Choice("cuda", ("dev", "mlx"))),
        (Choice("rocm", ("models",)), ["vectordb"], "", Choice("rocm", ("models", "vectordb"))),
        (Choice("none"), ["vectordb"], "", Choice("none", ("vectordb",))),
        (Choice("none", ("vectordb",)), [], "cpu", Choice("cpu", ("vectordb",))),
    ],
)
def test_make_setup_keeps_what_was_chosen(venv, earlier, extras, build, expected):
    earlier.save(venv / "choice.json")
    words = shlex.split(install_command(extras, build, venv.parent))
    assert words[:4] == ["make", "-C", str(venv.parent), "setup"]
    assert earlier.changed_by(dict(word.split("=") for word in words[4:])) == expected


@pytest.mark.parametrize("choice", [None, Choice("none")], ids=["made by pip", "torch by hand"])
def test_a_torch_that_the_user_installed_is_kept(venv, choice):
    if choice:
        choice.save(venv / "choice.json")
    words = shlex.split(install_command(["models"], source=venv.parent))
    assert words[:5] == [
        sys.executable,
        "-m",
        "pip",
        "install",
        f"torch=={metadata.version('torch')}",
    ]


def test_a_new_bundle_keeps_the_extras_and_the_glibc_of_the_installed_one(venv):
    Bundle.seal(venv, Choice("cuda", ("dev",)), Target("3.11", "x86_64", "2.35"))
    (venv / MANIFEST).rename(venv / "seatrial-bundle.json")
    for command, start in (
        (install_command(["mlx"]), "make bundle TORCH=cuda EXTRAS=dev,mlx FOR_PYTHON=3."),
        (torch_replacement_command("rocm"), "make bundle TORCH=rocm EXTRAS=dev FOR_PYTHON=3."),
    ):
        assert command.startswith(start)
        assert " FOR_GLIBC=2.35 " in command


@pytest.mark.parametrize(
    ("bundle", "advice"),
    [(None, "Install the rocm build"), ("", "make setup TORCH=rocm"), ("/dist", "make bundle")],
)
def test_a_wrong_build_of_torch_is_replaced_in_the_way_that_it_was_installed(venv, bundle, advice):
    if bundle is not None:
        Choice(bundle=bundle).save(venv / "choice.json")
    assert advice in explain(Build("2.14.1+cpu"), Gpus(frozenset({"AMD"}), frozenset()), "x86_64")


def test_without_a_clone_an_extra_is_spelled_out_with_those_that_it_includes(tmp_path):
    words = shlex.split(install_command(["openvino"], source=tmp_path))
    packages = {re.match(r"[\w-]+", word)[0] for word in words[4:]}
    assert packages == {"openvino-genai", "gguf", "transformers"}


def test_windows_gets_quotes_that_its_shell_reads(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(sys, "executable", r"C:\env\python.exe")
        command = install_command(["pytorch"], source=tmp_path)
    assert re.fullmatch(r'C:\\env\\python.exe -m pip install "transformers>=[\d.]+"', command)


def test_there_is_no_command_where_only_the_code_is_present(monkeypatch, tmp_path):
    monkeypatch.setattr(metadata, "requires", lambda _: metadata.distribution("no-such-package"))
    assert install_command(["pytorch"], source=tmp_path) == ""
