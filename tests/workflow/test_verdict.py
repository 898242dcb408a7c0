import shlex
import sys

import pytest

from tests.rigs import clusters, needs
from tests.rigs.site import CHECKOUT, NODE, SEATRIAL, storage, training
from tests.rigs.waiting import until

FIGURES = [{"metric": "rate", "pattern": r"(\d+)", "unit": "MB/s", "better": "higher"}]
OWN = {
    "scale": "full",
    "node": {"commands": [{"name": "own", "run": "echo 70", "figures": FIGURES}]},
}


def verdict(site, target="results/default"):
    process = site.start(*SEATRIAL, "verdict", target)
    said = process.communicate()[0]
    return process.returncode, said


def test_a_new_criterion_reruns_only_the_report(site):
    site.snakemake(OWN | {"accept": [{"metric": "rate", "at_least": "0.5 Gb/s"}]})
    assert verdict(site)[0] == 0
    before, stricter = site.attempts(), OWN | {"accept": [{"metric": "rate", "at_least": "1 GB/s"}]}
    site.write(stricter)
    assert (verdict(site)[0], verdict(site, "campaign.yaml")[0]) == (0, 1)
    assert "Verdict: reject" in site.snakemake(stricter)
    assert (site.results / "drain.txt").read_text() == f"{NODE}\n"
    typo = OWN | {"accept": [{"metric": "rat", "at_least": "1 GB/s"}]}
    assert "matches no measurement" in site.snakemake(typo, fails=True)
    assert site.attempts() == before


def test_a_criterion_for_a_benchmark_that_does_not_run_is_refused_at_once(site):
    site.write(OWN | {"accept": [{"benchmark": "comand", "metric": "x", "at_most": "1 s"}]})
    assert "the nearest is 'command'" in site.run(*SEATRIAL, "plan", fails=True)


def test_a_suites_report_runs_only_that_suite(site):
    site.snakemake(OWN | {"mpi": {"benchmarks": "imb-barrier"}}, "report_node")
    assert set(site.stored()) == {f"inventory/{NODE}", f"node/command-own-{NODE}"}
    assert "1 case(s) have no result yet" in (site.results / "report.md").read_text()


def test_missing_hardware_rejects_for_as_long_as_it_is_expected(site):
    met = OWN | {"accept": [{"metric": "rate", "at_least": "1 MB/s"}]}
    site.snakemake(met | {"cluster": {"expect": {"memory": "900 TiB"}}}, fails=True)
    code, said = verdict(site)
    assert (code, f"Hardware is missing on {NODE}" in said) == (1, True)
    site.snakemake(met)
    assert verdict(site)[0] == 0


def test_a_wrong_result_rejects_after_a_later_pass_until_it_is_cleared(site):
    campaign = {"node": {"benchmarks": "gemm-flops", "precisions": "fp32"}}
    site.plant(
        "import torch\nmm = torch.mm\nif os.path.exists('flaky'):\n"
        "    torch.mm = lambda *a, **k: mm(*a, **k)[-1, -1].add_(9)"
    )
    (flaky := site.folder / "flaky").touch()
    site.snakemake(campaign, fails=True)
    flaky.unlink()
    assert "Verdict: reject" in site.snakemake(campaign)
    site.run(*SEATRIAL, "clear", site.results, NODE, "--reason", "<b>replaced")
    assert verdict(site)[0] == 2
    assert "&lt;b&gt;replaced" in (site.results / "report.html").read_text()
    flaky.touch()
    (site.results / f"node/gemm-flops-{NODE}/result.json").unlink()
    site.snakemake(campaign, fails=True)
    assert verdict(site)[0] == 1


@pytest.mark.parametrize(("scale", "code"), [("smoke", 2), ("full", 1)])
def test_an_au_floor_is_enforced_at_full_scale_alone(site, scale, code):
    entry = training(params={"metric.au": 1, "train.epochs": 1}, runs=1)
    site.snakemake({"scale": scale} | storage(entry))
    found, said = verdict(site)
    assert (found, "below its floor of 100%" in said) == (code, scale == "full")
    assert (site.results / "drain.txt").read_text() == ""


def pace_disk(site, node, bytes_per_s):
    """A file system of that speed at `disk`, for this node alone. It ends with the cluster."""
    (source := site.folder / f"disk-of-{node}").mkdir()
    slurmd = site.run("cat", f"/run/sandbox/{node}/slurmd.pid").strip()
    fuse = [sys.executable, "-P", CHECKOUT / "tests/rigs/passthrough.py", f"--rate={bytes_per_s}"]
    wait = ["sh", "-c", 'touch "$0"; exec sleep 900', source / "mounted"]
    site.start("nsenter", "-t", slurmd, "-m", *fuse, source, site.folder / "disk", "--", *wait)
    until((source / "mounted").exists)


def test_under_slurm_the_node_with_the_slow_disk_is_drained_alone(site):
    needs.fuse()
    needs.program("fio")
    site.profile = "slurm"
    (site.folder / "disk").mkdir()
    disk = {"folder": "disk", "size": "8 MiB", "duration": "1 s"}
    campaign = {
        "scale": "full",
        "node": {"benchmarks": "disk-benchmark", "disk": disk},
        "accept": [{"metric": "*_seq_read_read_bw", "at_least": "10 MB/s"}],
    }
    with clusters.slurm(site):
        for number in (1, 2, 3, 4):
            pace_disk(site, f"node{number}", 4e6 if number == 3 else 25e6)
        site.snakemake(campaign)
        code, said = verdict(site)
        assert (code, (site.results / "drain.txt").read_text()) == (1, "node3\n")
        assert "drain" not in site.run("sinfo")

        lines = dict(line.split(": ", 1) for line in said.splitlines() if line.startswith("To "))
        drain, again = map(shlex.split, lines.values())
        first = site.stored()
        site.run(*SEATRIAL, *again[1:])
        assert site.stored() == first
        said = verdict(site, "results/default-again1")[1]
        assert "is broken on node3." in said
        assert "--as default-again2" in said
        site.run(*drain)
        assert site.run("sinfo", "-h", "-p", "sandbox", "-t", "drain", "-o", "%N") == "node3\n"
