"""A run measures its suspects again."""

import re
import signal

import pytest

from tests.rigs.campaigns import SWEEP, commands
from tests.rigs.site import NODE
from tests.rigs.waiting import until

pytestmark = pytest.mark.full
SLOW = f"node/command-slow-{NODE}"
CRITERION = {"accept": [{"metric": "rate", "at_least": "2 MB/s"}]}


def started(output):
    return re.findall(r"(?m)^local(?:rule|checkpoint) (\w+):$", output)


def readings(site):
    return {name: x for name, x in site.stored().items() if name.startswith("confirm/")}


def test_suspects_are_measured_again_after_all_other_cases_even_if_one_failed(site):
    node = commands(slow="echo 1", good="echo 3", broken="false")
    output = site.snakemake(
        {"node": node, "mpi": SWEEP | {"ranks_per_node": 2}} | CRITERION, fails=True
    )
    assert started(output) == [
        *("inventory", *["node_benchmark"] * 3, "mpi_sweep"),
        *("suspects", "confirm", "confirm"),
    ]
    assert [site.result(name).spec for name in readings(site)] == [site.result(SLOW).spec] * 2
    report = (site.results / "report.html").stat().st_mtime_ns
    assert all(written <= report for _, written in readings(site).values())


def test_a_new_criterion_brings_readings_that_resume_and_are_never_repeated(site):
    campaign = {"node": commands(slow="echo 1")}
    assert "suspects" not in started(site.snakemake(campaign))
    campaign |= CRITERION
    assert "checkpoint suspects:" in site.snakemake(campaign, "--dry-run")
    assert not (site.results / "confirm").exists()

    site.plant(
        "import glob, time\n"
        "while glob.glob('results/*/confirm/*/result.json') and not os.path.exists('go'):\n"
        "    open('waiting', 'w').close()\n"
        "    time.sleep(0.1)"
    )
    run = site.start_snakemake(campaign, "report_node")
    until((site.folder / "waiting").exists)
    run.send_signal(signal.SIGINT)
    site.finish(run, fails=True)
    assert len(before := readings(site)) == 1

    (site.folder / "go").touch()
    assert started(site.snakemake(campaign)) == ["confirm", "report", "all"]
    assert readings(site).items() > before.items()
    assert "Nothing to be done" in site.snakemake(campaign)

    before = readings(site)
    output = site.snakemake(campaign, "all", "--forcerun", "node_benchmark", "confirm")
    assert started(output) == ["node_benchmark", "suspects", "confirm", "confirm", "report", "all"]
    assert readings(site).items() > before.items()
