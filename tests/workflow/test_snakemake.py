"""The workflow as Snakemake's own users meet it."""

import re
import sys

import pytest

from tests.rigs import needs
from tests.rigs.site import CHECKOUT, LOCAL, NODE

RATE = {"metric": "rate", "pattern": r"^(\d+)$", "unit": "MB/s", "better": "higher"}
CAMPAIGN = {"campaign": "site", "commands": [{"name": "own", "run": "true"}]}
TOO_SLOW = CAMPAIGN | {
    "commands": [{"name": "own", "run": "echo 1", "figures": [RATE]}],
    "accept": [{"metric": "rate", "at_least": "2 MB/s"}],
}
USERS_WORKFLOW = f"""
module acceptance:
    snakefile: {str(CHECKOUT / "workflow/Snakefile")!r}
    config: {TOO_SLOW!r}

use rule * from acceptance as acceptance_*

use rule inventory from acceptance as acceptance_inventory with:
    priority: 5

rule publish:
    default_target: True
    input: "results/site/report.html"
    output: "published.html"
    run:  # in a process that reads the rules again
        shell("cp {{input}} {{output}}")

onsuccess:
    print("the user's hook ran")
"""


def test_without_its_hooks_nothing_runs(site):
    assert "Leave out --no-hooks" in site.snakemake(CAMPAIGN, "--no-hooks", fails=True)
    assert not (site.folder / "results").exists()


def test_lint_asks_for_nothing_but_environments(site):
    output = site.snakemake(CAMPAIGN, "--lint", fails=True)
    lints = set(re.findall(r"(?m)^ +\* (.*):$", output))
    assert lints == {"Specify a conda environment or container for each rule."}


@pytest.mark.full
def test_as_a_module_it_runs_the_campaign_that_it_is_given(site):
    (site.folder / "Snakefile").write_text(USERS_WORKFLOW)
    output = site.run(sys.executable, "-m", "snakemake", *LOCAL)
    assert "Verdict: " in output
    assert len(list(site.folder.glob("results/site/confirm/*/result.json"))) == 2
    assert "the user's hook ran" in output
    assert "All 2 cases were measured" in (site.folder / "published.html").read_text()
    assert (site.folder / f"results/site/commands/own-{NODE}/job.log").exists()


@pytest.mark.full
def test_a_dry_run_under_slurm_shows_what_each_job_would_ask_for(site):
    """With no SLURM to ask, as on a laptop."""
    site.profile, site.prefix = "slurm", needs.unshare("--net")
    site.environment["SLURM_CONF"] = "/dev/null"
    cluster = {"nodes": "gpu[1-2]", "slurm": {"partition": "gpu"}, "expect": {"gpus": 8}}
    command = {"name": "hpl", "run": "true", "nodes": "all", "ranks_per_node": 8}
    campaign = {"cluster": cluster, "commands": [command | {"time_limit": "1 h"}]}
    output = site.snakemake(campaign, "--dry-run")
    resources = re.search(r"case=hpl-2nodes\n +resources: (.*)", output)[1]
    asked = {"nodes=2", "tasks=16", "gres=gpu:8", "runtime=62", "slurm_partition=gpu"}
    assert asked <= set(resources.split(", "))
    assert "--nodelist=gpu[1-2]" in resources
    assert not (site.folder / "results").exists()
