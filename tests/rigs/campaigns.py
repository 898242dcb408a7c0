"""Small campaigns, cheap ways to run them, and what must hold of their results."""

import io
import itertools
import os
import shutil
import signal
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

from seatrial.campaign.file import load_campaign
from seatrial.campaign.run.run_plan import RunPlan
from seatrial.campaign.site import Site
from seatrial.cli.main import main
from seatrial.core.files import write_whole
from seatrial.core.result import Result

AWKWARD = """a 'b' "c" $(touch made) `touch made` {d} %j"""
ENV = {"SITE_NOTE": "=a,b : 'c' \"d\" $HOME `e` \\ ; é", "SITE_VERSION": "1.10"}
SWEEP = {"benchmarks": "imb-allreduce", "max_size": 4, "ranks_per_node": 1}


def commands(**runs):
    """A node suite of the cheapest cases there are. Each program prints its rate."""
    figures = [{"metric": "rate", "pattern": r"^(\d+)$", "unit": "MB/s", "better": "higher"}]
    return {"commands": [{"name": x, "run": run, "figures": figures} for x, run in runs.items()]}


def rendezvous(site):
    """A program that ends only once it has started on two nodes."""
    (folder := site.folder / "arrived").mkdir()
    wait = 'until [ $(ls "$0" | wc -l) = 2 ]; do sleep 0.1; done'
    return ["sh", "-c", f'touch "$0/$(hostname)"; {wait}; echo 1', str(folder)]


def snapshot(folder, copy):
    """Gives a function that puts the folder back as it is now. Specs hold its path."""
    shutil.copytree(folder, copy, dirs_exist_ok=True)

    def restore():
        shutil.rmtree(folder)
        shutil.copytree(copy, folder)

    return restore


@contextmanager
def _as_in_a_shell(site):
    with chdir(site.folder), mock.patch.dict(os.environ, site.environment, clear=True):
        yield


def seatrial(site, *words):
    """A command's exit code and output, without the second that a new process takes to start.

    Not for `run`, nor for `clean` without `--dry-run`: they keep the process or a lock.
    """
    handlers = {x: signal.getsignal(x) for x in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    try:
        with _as_in_a_shell(site), redirect_stdout(io.StringIO()) as out, redirect_stderr(out):
            return main(list(map(str, words))), out.getvalue()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def output_of(site, *words, code=0):
    found, output = seatrial(site, *words)
    assert found == code, output[-1800:]
    return output


@contextmanager
def planned(site, campaign):
    """The plan that a run on this machine would now follow."""
    site.write(campaign)
    with _as_in_a_shell(site):
        file = Path("campaign.yaml")
        yield RunPlan(Site(load_campaign([file], {}), on_slurm=False, file=file))


def pending(site, campaign):
    with planned(site, campaign) as run_plan:
        return run_plan.staleness.pending


def measure_pending(site, campaign, *benchmarks):
    """Run a campaign, or only these benchmarks of it, with no Snakemake, preflight or report.

    Gives the cause of each failure, by its case.
    """
    site.data.mkdir(exist_ok=True)
    with planned(site, campaign) as run_plan:
        for path, text in run_plan.changed_files():
            write_whole(path, text, durable=False)
    failures = {}
    for name, case in run_plan.cases.items():
        is_wanted = not benchmarks or case.spec.benchmark in benchmarks
        if is_wanted and name in run_plan.staleness.pending and not failures.keys() & case.needs:
            folder = site.folder / run_plan.folder / name
            (folder / "launch.json").write_text(run_plan.site.launch_of(case, {}).text())
            code, output = seatrial(site, "measure", folder, "--out", folder)
            if code:
                failures[name] = output
    return failures


def _overlap(a, b):
    return (
        a.provenance.started < b.provenance.finished
        and b.provenance.started < a.provenance.finished
    )


def check_placement(site, hostnames):
    """Of a campaign with SWEEP, a rendezvous, and its data in AWKWARD. `hostnames` is by node."""
    paths = (x for x in site.results.glob("*/*/*.json") if x.stem in ("result", "manifest"))
    results = list(map(Result.load, paths))
    for result in results:
        assert result.status == "measured"
        assert result.provenance.hosts == result.spec.nodes
        if result.spec.benchmark == "command":
            assert {m.node for m in result.measurements} == set(result.spec.nodes)
    for node, hostname in hostnames.items():
        assert site.result(f"inventory/{node}").details["hostname"] == hostname
    assert site.result("mpi/*").provenance.hosts == tuple(hostnames)
    together = [(a.spec, b.spec) for a, b in itertools.combinations(results, 2) if _overlap(a, b)]
    assert all(not set(a.nodes) & set(b.nodes) for a, b in together)
    assert any(a.benchmark == b.benchmark == "command" for a, b in together)
    assert [path.name[:9] for path in (site.folder / AWKWARD).iterdir()] == ["cosmoflow"]
    assert not list(site.folder.rglob("made"))
    assert "All " in (site.results / "report.html").read_text().split('id="state"')[1][:10]
