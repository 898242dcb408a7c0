import pytest

from seatrial.suites.inference.files.random_model import write_model
from seatrial.suites.inference.files.shapes import SHAPES
from seatrial.suites.inference.runtime import Runtime
from tests.rigs.inference import Workstation, install_echo


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    write_model(SHAPES["tiny"], folder := tmp_path_factory.mktemp("tiny"))
    return folder


@pytest.fixture(scope="session")
def remembering_ask():
    """Listing a provider's devices starts a worker, as costly as the one that measures."""
    ask, replies = Runtime.ask, {}

    def remembering(runtime, query):
        if query.request:
            return ask(runtime, query)
        key = query.task.provider, query.task.options.model_dump_json()
        return replies.get(key) or replies.setdefault(key, ask(runtime, query))

    return remembering


@pytest.fixture
def pc(tmp_path, tiny, remembering_ask, monkeypatch, capfd):
    monkeypatch.setattr(Runtime, "ask", remembering_ask)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(install_echo(tmp_path / "packages"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "packages"))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    return Workstation(tmp_path, tiny, capfd)
