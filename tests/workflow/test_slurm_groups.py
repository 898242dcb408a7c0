"""Two groups in two partitions of a SLURM that has a topology."""

import re

import pytest

from seatrial.core.plan import PLAN, Plan
from tests.rigs import clusters

pytestmark = pytest.mark.full


def test_each_group_runs_in_its_partition_and_the_leaf_switches_are_the_racks(site):
    """The partition `short` holds node1, and refuses the time that a job usually asks for."""
    groups = {"a": {"partition": "short"}, "b": {"nodes": "node[2-3]", "skip": "hello"}}
    campaign = {
        "cluster": {"groups": groups, "exclude": "node2"},
        "commands": [{"name": "hello", "run": "true"}],
    }
    site.profile, site.snakemake_flags = "slurm", ["--seconds-between-status-checks=1"]
    site.environment["SLURM_TOPO_LEN"] = "20"  # A user's, which would cut scontrol's lines short.
    programs = ["slurmctld", "slurmd", "munged"]
    with clusters._inside(site, programs, "slurm-sandbox", "-t", "-n", "3"):
        site.snakemake(campaign)
        jobs = site.run("scontrol", "--oneliner", "show", "job")
    ran = re.findall(r" Partition=(\S+) .* NodeList=(\S+)", jobs)
    assert {*ran} == {("short", "node1"), ("sandbox", "node3")}
    assert site.stored().keys() == {"inventory/node1", "inventory/node3", "commands/hello-node1"}
    plan = Plan.load(site.results / PLAN)
    assert plan.groups == {"a": ("node1",), "b": ("node2", "node3")}
    assert plan.racks == {"leaf1": ("node1", "node2"), "leaf2": ("node3",)}
