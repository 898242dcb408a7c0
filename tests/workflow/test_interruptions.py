"""A few seeds of `make interruptions`, on a shorter campaign under SLURM."""

from tests.rigs.interruptions import every_suite, interrupt


def storage_and_mpi(site):
    return {k: v for k, v in every_suite(site).items() if k in ("cluster", "storage", "mpi")}


def test_a_local_campaign_with_every_suite_loses_nothing(tmp_path):
    kills = list(interrupt(tmp_path, "local", seeds=[1], kills=5))
    assert {victim for _, victim, _ in kills} == {"driver", "rank", "job"}


def test_a_slurm_campaign_loses_nothing(tmp_path):
    assert list(interrupt(tmp_path, "slurm", seeds=[2], kills=4, campaign_of=storage_and_mpi))
