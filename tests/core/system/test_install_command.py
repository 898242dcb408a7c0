"""The advice in a message about a missing package. tests/cli/test_plan.py has the plan's."""

import importlib.util
import re
import shlex
import sys
from importlib import metadata

import pytest

from seatrial.core.system.install_command import install_command
from seatrial.suites.inference.providers.table import provider_named
from seatrial.suites.vectordb.specs import Place
from tests.rigs.site import CHECKOUT


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """One that `make setup` did not build."""
    monkeypatch.setattr(sys, "prefix", str(tmp_path))


def test_a_message_installs_its_extra_from_the_clone(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name == "torch")
    messages = {
        "ortgenai": provider_named("OrtGenAI").lacking(),
        "vectordb": Place(collection="a", address=None, folder="b").lacking,
    }
    for extra, message in messages.items():
        words = shlex.split(message.partition("To install: ")[2])
        assert words[-2:] == ["--editable", f"{CHECKOUT}[{extra}]"]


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
