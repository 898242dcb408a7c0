import os
import shlex
from functools import partial
from typing import NamedTuple

import pytest

from seatrial.cli.compat.storage.main import main


class Output(NamedTuple):
    code: int
    out: str
    errors: str


@pytest.fixture
def ask(tmp_path, monkeypatch, capsys):
    """Run a command that starts no rank, in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [x for x in os.environ if x.startswith(("MLPSTORAGE_", "XDG_CONFIG", "SLURM_"))]:
        monkeypatch.delenv(name)

    def run(line, code=0, results="res"):
        try:
            status = main([*(["--results-dir", results] if results else []), *shlex.split(line)])
        except SystemExit as stop:
            status = stop.code
        output = Output(status, *capsys.readouterr())
        assert output.code == code, output
        return output

    return run


@pytest.fixture
def as_typed(ask):
    """The same, with no --results-dir added."""
    return partial(ask, results=None)
