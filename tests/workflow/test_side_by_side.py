"""Groups of nodes at the same time: over ssh, as steps of a job, and in the user's allocation."""

import pytest

from seatrial.campaign.run.batches import DONE, LISTED, batches
from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.site import Site
from seatrial.core.execution.launch import Launch
from seatrial.core.files import write_whole
from seatrial.core.plan import LAUNCH, SPEC
from tests.rigs import clusters
from tests.rigs.site import SEATRIAL
from tests.rigs.waiting import until

pytestmark = pytest.mark.full
A1, A2, B1, B2 = (f"commands/meet-2nodes-{x}" for x in ("a1", "a2", "b1", "b2"))
# No group ends before all four nodes have begun. The fourth then hangs while `gate` exists.
MEET = """touch "arrived/$(hostname)"
until [ $(ls arrived | wc -l) = 4 ]; do sleep 0.2; done
while [ -e gate ] && hostname | grep -q 4; do sleep 0.2; done
echo "GPUs $CUDA_VISIBLE_DEVICES"
"""


def meeting(site, cluster):
    (site.folder / "arrived").mkdir()
    (site.folder / "gate").touch()
    command = {"name": "meet", "run": ["sh", "-c", MEET], "nodes": 2, "side_by_side": True}
    return {"cluster": cluster, "commands": [command]}


def write_batch(site, campaign, *, on_slurm):
    """As the driver does. Snakemake only starts the batch, as it starts a node's."""
    planned = Site(parse_campaign(campaign), on_slurm=on_slurm)
    planned.assume_partition()
    ((name, batch),) = batches({x.spec.folder: x for x in planned.cases({})}, planned).items()
    write_whole(site.results / name / LISTED, batch.listing)
    for folder, case in batch.cases.items():
        write_whole(site.results / folder / SPEC, case.spec.text())
        write_whole(site.results / folder / LAUNCH, planned.launch_of(case, {}).text())
    return site.results / name


def change_launch(site, name, **changes):
    path = site.results / name / LAUNCH
    path.write_text(Launch.load(path).model_copy(update=changes).text())


def test_over_ssh_an_interruption_or_a_hang_costs_no_other_group_its_result(site):
    campaign = meeting(site, {"nodes": "host[1-4]", **clusters.SSH})
    with clusters.ssh(site, hosts=4):
        batch = write_batch(site, campaign, on_slurm=False)
        run = site.start(*SEATRIAL, "batch", batch)
        until(lambda: site.attempts()[A1], limit_s=200)
        clusters.driver_of(run).terminate()
        site.finish(run, fails=True)
        first, attempts = site.stored(), site.attempts()
        assert (list(first), attempts[A2][0].cut_short, attempts[B1]) == ([A1], True, [])
        for name in (A2, B2):
            change_launch(site, name, time_limit_s=1)
        assert f"These cases failed: {A2}, {B2}." in site.run(*SEATRIAL, "batch", batch, fails=True)
    assert site.stored().keys() == {A1, B1}
    assert site.stored()[A1] == first[A1]
    assert "time limit" in site.attempts()[B2][0].cause
    assert site.result(B1).provenance.beside == 1
    assert not (batch / DONE).exists()


def test_under_slurm_a_node_that_fails_costs_only_its_own_groups(site):
    campaign = meeting(site, {"nodes": "node[1-4]", "slurm": {}})
    job = ["--nodes=4", "--exclusive", "--gres=gpu:2", "--mem=64000", "--no-kill"]
    with clusters.slurm(site):
        batch = write_batch(site, campaign, on_slurm=True)
        wrap = f"--wrap={' '.join(SEATRIAL)} batch {batch}"
        site.run("sbatch", *job, "--overcommit", wrap)
        until(lambda: site.attempts()[A1], limit_s=200)
        site.run("scontrol", "update", "nodename=node4", "state=down", "reason=power supply")
        until(lambda: site.attempts()[B1] and site.attempts()[B2], limit_s=200)
        first = site.stored()
        assert first.keys() == {A1, B1}
        assert "node4 failed" in site.attempts()[A2][0].cause  # srun itself may exit with 0.
        assert "GPUs 0,1" in (site.results / B1 / "log.txt").read_text()

        (site.folder / "gate").unlink()
        clusters.reset_slurm(site)
        for name in (A2, B2):
            change_launch(site, name, in_allocation=True)
        site.run("salloc", *job, *SEATRIAL, "batch", batch)
    assert site.stored().items() > first.items()
    assert [site.result(x).provenance.beside for x in (A1, A2, B1, B2)] == [1, 0, 1, 0]
    assert (batch / DONE).exists()
