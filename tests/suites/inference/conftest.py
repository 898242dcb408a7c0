import pytest

from seatrial.suites.inference.files.random_model import write_model
from seatrial.suites.inference.files.shapes import SHAPES
from tests.rigs.inference import Workstation, install_echo


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    write_model(SHAPES["tiny"], folder := tmp_path_factory.mktemp("tiny"))
    return folder


@pytest.fixture
def pc(tmp_path, tiny, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(install_echo(tmp_path / "packages"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "packages"))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    return Workstation(tmp_path, tiny, capfd)
