"""What users of a release could type, they can still type. Add a list for a release; edit none."""

import json
from pathlib import Path

import pytest

from seatrial.cli.compat.storage.options import given_options
from tests.releases import interface
from tests.rigs.site import CHECKOUT

RELEASES = [json.loads(path.read_text()) for path in Path(__file__).parent.glob("interface-*.json")]
LISTS = {
    "commands": interface.commands,
    "keys": interface.campaign_keys,
    "rules": lambda: interface.rules(CHECKOUT),
}


@pytest.mark.parametrize("kind", LISTS)
def test_every_name_of_a_release_is_still_accepted(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    today = LISTS[kind]()
    released = {
        (group, name)
        for release in RELEASES
        for group, names in release[kind].items()
        for name in names.split()
    }
    assert released
    assert sorted((group, x) for group, x in released if x not in today.get(group, ())) == []


# Of 0.1.0. Functions check them, so the lists above cannot show them.
@pytest.mark.parametrize(
    ("start", "choices"),
    [
        ("training run --model", "unet3d resnet50 cosmoflow retinanet"),
        ("training run --accelerator-type", "a100 b200 h100 mi355"),
        ("training run --exec-type", "mpi docker podman apptainer"),
        ("training run --mpi-bin", "mpirun mpiexec"),
        ("checkpointing run --model", "llama3-8b llama3-70b llama3-405b llama3-1t"),
        ("vectordb datagen --distribution", "uniform normal zipfian"),
        (
            "history show --stream-log-level",
            "critical fatal error result warning warn status info verbose verboser verbosest "
            "debug ridiculous ludicrous plaid notset",
        ),
    ],
)
def test_every_choice_of_the_storage_commands_is_still_accepted(start, choices):
    for choice in choices.split():
        assert list(given_options([*start.split(), choice.upper()])[1].values()) == [choice]
