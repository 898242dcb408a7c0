"""A site's own programs, from the campaign file to the verdict."""

import csv
import json
import re

import pytest

from seatrial.analysis.campaign import load_results
from seatrial.analysis.verdict import judge
from seatrial.campaign.run.run_plan import RunPlan
from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.site import Site
from seatrial.cli.main import main
from tests.rigs import clusters, needs
from tests.rigs.site import NODE
from tests.suites.commands.parsers.outputs import hpl, solve

RATE = {"metric": "rate", "pattern": r"rate: (\S+)", "unit": "MB/s", "better": "higher"}
# HPL.dat's lines in their order, for N = 400 on a grid of 1 x 2, and then hpcc's own.
HPCC_INPUT = (
    "title|title|HPL.out|8|1|400|1|40|0|1|1|2|{threshold}|1|2|1|4|1|2|1|1|1|1|1|1|2|64|0|0|1|8"
)
HPCC_INPUT += "|#|0|100|0|40|"


def program(site, text, name="bench"):
    (path := site.folder / name).write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def verdict(site, campaign, monkeypatch):
    site.write(campaign)
    monkeypatch.chdir(site.folder)
    return main(["verdict", "campaign.yaml"])


def test_commands_reach_every_output_and_rerun_when_their_files_change(site, monkeypatch):
    program(site, 'cat "$1" extra.dat')
    (site.folder / "in.dat").write_text("rate: 7\n")
    (site.folder / "extra.dat").touch()
    (site.folder / "hpl.txt").write_text(hpl(solve(), solve(residual="99.0 ...... FAILED")))
    copy = {"name": "copy", "run": "./bench in.dat", "inputs": "extra.dat", "figures": [RATE]}
    campaign = {
        "scale": "full",
        # The last has the name of a built-in step, which the report must not take it for.
        "commands": [
            copy,
            {"name": "hpl", "run": "cat hpl.txt", "parser": "hpl"},
            {"name": "datasize", "run": "true"},
        ],
        "node": {"commands": [copy]},
        "accept": [{"benchmark": "copy", "metric": "rate", "at_least": "5 MB/s"}],
    }
    output = site.snakemake(campaign, fails=True)
    assert "Verdict: reject" in output
    found = judge(load_results(site.results))
    assert (found.judgements[0].status, list(found.drain)) == ("met", [NODE])
    rows = csv.DictReader((site.results / "measurements.csv").read_text().splitlines())
    assert {(x["benchmark"], x["value"]) for x in rows} == {("copy", "7.0"), ("command", "7.0")}
    for name in ("report.html", "report.md", "junit.xml"):
        assert re.search(r"copy rate\b.*5 MB/s", (site.results / name).read_text())
    assert 'id="commands-datasize"' in (site.results / "report.html").read_text()

    def outdated():
        return RunPlan(Site(parse_campaign(campaign), on_slurm=False)).staleness.outdated

    monkeypatch.chdir(site.folder)
    cases = [f"commands/copy-{NODE}", f"node/command-copy-{NODE}"]
    # As the first release stored it, with no record of its files.
    stored = json.loads((path := site.results / cases[1] / "result.json").read_text())
    del stored["provenance"]["files"]
    path.write_text(json.dumps(stored))
    for name in ("./bench", "in.dat", "extra.dat"):
        before = (path := site.folder / name).read_text()
        path.write_text(before + "\n")
        assert outdated() == dict.fromkeys(cases, f"{name} has changed")
        path.write_text(before)
        assert outdated() == {}


@pytest.mark.full
def test_real_hpl_on_two_slurm_nodes_decides_the_verdict(site, monkeypatch):
    command = {"name": "hpl", "run": needs.program("hpcc"), "nodes": "all", "parser": "hpl"}
    command |= {"output": "hpccoutf.txt", "inputs": "hpccinf.txt"}
    cluster = {"nodes": "node[1-2]", "mpi": needs.program("mpiexec.openmpi")}
    campaign = {"scale": "full", "cluster": cluster, "commands": [command]}
    site.profile, settings = "slurm", site.folder / "hpccinf.txt"
    site.environment["OMPI_MCA_mpi_yield_when_idle"] = "1"  # The nodes share our cores.

    def with_floor(gflops):
        floor = {"benchmark": "hpl", "metric": "rate", "at_least": f"{gflops} GFLOP/s"}
        return campaign | {"accept": [floor]}

    with clusters.slurm(site):
        settings.write_text(HPCC_INPUT.format(threshold=16).replace("|", "\n"))
        assert "Verdict: accept" in site.snakemake(with_floor(1e-6))
        result = site.result("commands/hpl-2nodes")
        summary = (site.folder / "hpccoutf.txt").read_text()
        rate = 1000 * float(re.search(r"HPL_Tflops=(\S+)", summary)[1])
        assert result.one("rate").value == pytest.approx(rate, rel=1e-3)
        assert "2 processes on node[1-2]" in [check.evidence for check in result.checks]
        assert verdict(site, with_floor(rate * 0.99), monkeypatch) == 0
        assert verdict(site, with_floor(rate * 1.01), monkeypatch) == 1

        # No residual is this small. The edit alone reruns it, and hpcc appends to the good run.
        settings.write_text(HPCC_INPUT.format(threshold=1e-9).replace("|", "\n"))
        output = site.snakemake(with_floor(1e-6), fails=True)
        assert "hpccinf.txt has changed" in output
        assert re.search(r"Verdict: reject.*FAILED", output, re.DOTALL)


@pytest.mark.full
def test_over_ssh_a_relative_path_starts_from_the_working_folder(site):
    program(site, 'echo rate: "$(cat in.dat)"')
    (site.folder / "in.dat").write_text("7")
    command = {"name": "x", "run": "./bench", "figures": [RATE]}
    campaign = {"commands": command | {"nodes": "all", "ranks_per_node": 2}}
    campaign |= {"node": {"commands": [command]}}
    with clusters.ssh(site):
        site.snakemake(campaign | {"cluster": {"nodes": "host[1-2]", **clusters.SSH}})
    assert site.result("commands/x-2nodes").one("rate").samples == (7,) * 4
    assert site.result("node/command-x-host2").one("rate").value == 7
