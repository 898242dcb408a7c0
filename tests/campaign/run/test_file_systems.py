import json
import re

import pytest

from seatrial.campaign.run.run_plan import RunPlan
from seatrial.core.system.mounts import FileSystem
from tests.rigs import mounts
from tests.rigs.campaigns import commands
from tests.rigs.site import NODE, SEATRIAL, storage, training

CAMPAIGN = storage(training(accelerators=2)) | {"node": commands(own="echo 1")}
LUSTRE = FileSystem.mounted("lustre", "mds@o2ib:/scratch", "rw,flock")


def remount(cluster, file_system):
    cluster.file_systems = dict.fromkeys(cluster.nodes, file_system)


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        ("nfs4", "s:/d rw,hard,clientaddr=10.0.0.1,addr=10.0.1.1", "s:/d hard,rw,addr=10.0.1.2"),
        ("nfs", "s:/d rw,mountport=635", "s:/d rw,mountport=20048"),
        ("fuse", "/dev/fd/3 rw,fd=3", "/dev/fd/7 rw,fd=7"),
        ("overlay", "overlay rw,lowerdir=/a,upperdir=/b", "none rw,lowerdir=/c,upperdir=/d"),
        ("tmpfs", "tmpfs rw,size=8000k", "shm rw,size=8004k"),
    ],
)
def test_what_varies_from_one_mounting_to_the_next_is_no_change(kind, before, after):
    assert FileSystem.mounted(kind, *before.split()) == FileSystem.mounted(kind, *after.split())


@pytest.mark.parametrize(
    ("new", "change"),
    [
        (LUSTRE, "from nfs4 (server:/data) to lustre (mds@o2ib:/scratch)"),
        (FileSystem.mounted("nfs4", "other:/data", "rw,vers=4.1"), "to nfs4 (other:/data)"),
        (FileSystem.mounted("nfs4", "server:/data", "rw,vers=4.2"), "from vers=4.1 to vers=4.2"),
    ],
)
def test_another_mount_reruns_all_that_uses_the_data_folder(cluster, new, change):
    first = cluster.run(CAMPAIGN)
    fingerprints = cluster.driver.run_plan.plan.fingerprints
    remount(cluster, new)
    again = cluster.run(CAMPAIGN)
    run_plan = cluster.driver.run_plan
    assert {run_plan.cases[x].spec.benchmark for x in first - again} == {"command", "datasize"}
    assert {run_plan.cases[x].spec.benchmark for x in again} == {"inventory", "datagen", "training"}
    assert all(reason.endswith(change) for reason in run_plan.staleness.outdated.values())
    assert run_plan.plan.fingerprints == fingerprints
    assert not cluster.run(CAMPAIGN)


def test_one_nodes_mount_bears_on_that_nodes_cases_alone(cluster):
    cluster.file_systems = {"n2": LUSTRE}
    cluster.run(CAMPAIGN)
    cluster.file_systems = {}
    outdated = cluster.start(CAMPAIGN).staleness.outdated
    assert sorted(name[:17] for name in outdated) == ["inventory/n2", "storage/cosmoflow"]


def test_a_dry_run_and_a_silent_node_keep_the_stored_mounts(cluster):
    cluster.run(CAMPAIGN)
    (mount,) = (x for found in cluster.driver.run_plan.plan.mounts.values() for x in found)
    assert mount.nodes == cluster.nodes
    assert not any(RunPlan(cluster.site(CAMPAIGN)).changed_files())
    cluster.dead = {"n4"}
    assert not any(cluster.start(CAMPAIGN).changed_files())


def test_a_result_without_its_file_system_stands_until_the_next_change(cluster):
    cluster.run(CAMPAIGN)
    for path in cluster.folder.glob("*/*/*.json"):
        content = json.loads(path.read_text())
        if content.get("provenance", content).pop("file_systems", None):
            path.write_text(json.dumps(content))
    remount(cluster, LUSTRE)
    assert not cluster.run(CAMPAIGN)
    cluster.file_systems = {}
    assert "inventory/n1" in cluster.run(CAMPAIGN)


@pytest.mark.full
def test_a_real_mount_over_the_data_folder_is_noticed(site):
    site.snakemake(storage(training()), f"results/default/inventory/{NODE}/result.json")
    assert site.result("inventory/*").provenance.file_systems
    assert re.search(r"inventory/\S+ +0 of 1", site.run(*SEATRIAL, "plan"))
    site.prefix = mounts.small_disk(site.data, "size=16m,noexec")
    assert re.search(r"inventory/\S+ +1 of 1", site.run(*SEATRIAL, "plan"))
