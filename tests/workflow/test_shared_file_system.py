"""A campaign whose results and data are on MooseFS, which each machine sees through its own client.

A client remembers names, missing names and attributes, as one of NFS does, here for an hour.
"""

import re
import sys

import pytest

from tests.rigs import campaigns, clusters, moosefs
from tests.rigs.site import SEATRIAL, checkpointing, storage, training

pytestmark = pytest.mark.full
# One client changes a name that the other remembers. This prints what the other then reads.
CHANGES = """
import shutil, sys
from pathlib import Path
from seatrial.core.files import append_line, write_whole
from seatrial.core.system.shared_names import refresh

def read(path):
    return path.read_text() if path.exists() else "missing"

def remake(path):
    shutil.rmtree(path.parent)
    write_whole(path, "new")

for name, before, change in [
    ("created", None, lambda x: write_whole(x, "new")),
    ("replaced", "old", lambda x: write_whole(x, "new")),
    ("removed", "old", Path.unlink),
    ("remade", "old", remake),
    ("written-into", None, lambda x: write_whole(x, "new")),
]:
    theirs, ours = (Path(client, "names", name, "file") for client in sys.argv[1:])
    write_whole(theirs if before else theirs.parents[1] / "other", before or "")
    refresh(ours)
    change(theirs)
    stale = read(ours)
    if name == "written-into":
        write_whole(ours.with_name("more"), "")
        append_line(ours, "er")
    else:
        refresh(ours)
    print(name, stale, "".join(read(ours).split()))
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    options = f"{moosefs.LONG_MEMORY},mfsnobsdlocks"  # flock stays local, as on GPFS
    with moosefs.over_ssh(tmp_path_factory.mktemp("moosefs"), options) as shared:
        yield shared


def campaign(files, **more):
    params = {"dataset.num_files_train": files, "train.epochs": 2}
    entry = training(params=params, accelerators=2)
    settings = storage(entry, datagen_ranks_per_node=1, **checkpointing(**more)["storage"])
    return {"cluster": clusters.SSH | {"nodes": "host[1-2]"}, **settings}


def test_a_refreshed_name_shows_what_another_client_did(shared):
    clients = shared.clients["host1"], shared.clients["host2"]
    assert shared.site.run(sys.executable, "-c", CHANGES, *clients).splitlines() == [
        "created missing new",
        "replaced old new",
        "removed old missing",
        "remade old new",
        "written-into missing newer",
    ]


def test_a_campaign_runs_grows_and_cleans_up_on_separate_clients(shared):
    site = shared.site
    site.snakemake(campaign(16, writes=1) | {"mpi": campaigns.SWEEP})
    assert site.result("mpi/*").provenance.hosts == ("host1", "host2")
    first = site.result("storage/cosmoflow-*")
    assert first.one("au").conditions["cache"] == "unproven"
    # Each host evicts the half that it reads.
    assert [x["residency"]["files"] for rank in first.details["ranks"] for x in rank] == [8] * 4
    assert site.result("storage/llama*").one("read_time").conditions["cache"] == "other host"
    for name in ("report.html", "report.md", "junit.xml"):
        assert "The eviction is unproven" in (site.results / name).read_text()

    # Folders of three files in place of 10,000, so that a small dataset gets new ones as it grows.
    site.plant("import seatrial.suites.storage.training.sizing as s\ns._FILES_PER_SUBFOLDER = 3")
    planted = {"PYTHONPATH": str(shared.folder / "planted")}
    site.environment |= planted
    output = site.snakemake(campaign(36, writes=2))
    assert "writing 20 of 36 files" in output
    assert "The eviction is unproven" in output
    assert all(x.status == "measured" for each in site.attempts().values() for x in each)

    def data():
        listed = site.run("find", "data", "-mindepth", "1", "-not", "-type", "d")
        return sorted(listed.split())

    names = [f"data/cosmoflow/train/{i % 12:02}/img_{i:02}_of_36.tfrecord" for i in range(36)]
    assert [x for x in data() if "/checkpoints/" not in x] == sorted(
        [*names, "data/cosmoflow/seatrial-dataset.json"]
    )
    output = site.run(*SEATRIAL, "clean")
    assert "Removed 36 files" in output
    assert "Removed 8 checkpoint files" in output
    assert data() == []


def test_a_second_driver_on_another_client_is_refused(shared):
    hold = (
        "import pathlib, subprocess, sys\n"
        "from seatrial.campaign.run.orphans import take_over\n"
        "take_over(pathlib.Path('results/locked'))\n"
        "sys.exit(subprocess.call(sys.argv[1:]))"
    )
    shared.site.write({"campaign": "locked", "commands": [{"name": "a", "run": "true"}]})
    second = shared.on("host1", *SEATRIAL, "run")
    output = shared.site.run(sys.executable, "-c", hold, *second, fails=True)
    assert re.search(r"results/locked is in use by process \d+ on head", output)
