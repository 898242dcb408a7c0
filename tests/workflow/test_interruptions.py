"""A few seeds of `make interruptions`, on a shorter campaign under SLURM."""

from tests.rigs.interruptions import every_suite, interrupt
from tests.rigs.site import storage, training
from tests.rigs.waiting import ranks_of, until


def storage_and_mpi(site):
    return {k: v for k, v in every_suite(site).items() if k in ("cluster", "storage", "mpi")}


def test_a_local_campaign_with_every_suite_loses_nothing(tmp_path):
    assert list(interrupt(tmp_path, "local", seeds=[1], kills=5))


def test_a_slurm_campaign_loses_nothing(tmp_path):
    assert list(interrupt(tmp_path, "slurm", seeds=[2], kills=4, campaign_of=storage_and_mpi))


def test_a_killed_rank_does_not_have_its_dataset_made_again(site):
    gate, campaign = site.hold("cosmoflow-h100"), storage(training())
    run = site.start_snakemake(campaign)
    until(gate.with_name("gate-reached").exists, limit_s=200)
    ranks_of(run)[0].kill()
    site.finish(run, fails=True)
    gate.unlink()
    site.snakemake(campaign)
    tries = {name.split("/")[1].split("-")[0]: len(x) for name, x in site.attempts().items()}
    assert (tries["datagen"], tries["cosmoflow"]) == (1, 2)
