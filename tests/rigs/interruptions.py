"""Interrupt a campaign at seeded moments, resume it, and compare it with an undisturbed one.

`make interruptions` runs this. A seed decides what happens, after how many results and how much
later. The machine's speed decides what that process was doing.
"""

import argparse
import glob
import hashlib
import itertools
import os
import random
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil

from seatrial.core.plan import REPORTS, Plan
from seatrial.core.result import Result
from tests.rigs import clusters
from tests.rigs.site import Site, checkpointing, storage, training
from tests.rigs.waiting import have_ended

VICTIMS = ("driver", "rank", "job")
# A run has to go on through these, and end well.
MISHAPS = {"local": ("suspend",), "slurm": ("suspend", "freeze", "restart", "preempt")}
# A step that cannot tell the controller of its end tries again a minute later. By default, SLURM
# has by then drained its node for a task that could not be killed.
_SETTINGS = ["UnkillableStepTimeout=400"]
_GRACE_S, _MOST_S = 15, 900
_RANK = ("-P", "-m", "seatrial.cli.rank")
_OUTPUTS = ("result.json", "manifest.json", "datasize.json")
_SCRATCH = (
    ".running",
    "*.partial",
    ".partial-*",
    ".preflight-*",
    ".seatrial-*",
    "seatrial-staged-*",
)


def every_suite(site):
    (stage := site.folder / "stage").mkdir()
    paced = training(params={"train.computation_time": 0.05}, accelerators=2)
    return {
        "cluster": {"nodes": "node[1-2]"} if site.profile == "slurm" else {},
        **storage(paced, **checkpointing(ranks=2)["storage"]),
        "mpi": {"benchmarks": "imb-allreduce", "max_size": 4},
        "node": {
            "benchmarks": "nccl-bw",
            "collectives": {"operations": "reduce", "max_size": 1024},
        },
        "inference": {"models": "random:tiny", "providers": "PyTorch", "lengths": "8/8"},
        "time_to_train": [{"runs": 1, "stage_dir": str(stage)}],
        "vectordb": [{"index": "FLAT", "num_vectors": 500, "queries": 20}],
    }


class Trial:
    """One campaign in one folder."""

    def __init__(self, site, campaign):
        self.site, self.campaign = site, campaign
        self.log = site.folder / "driver.log"  # of all its runs
        self.finished = {}
        self.cut_short = []  # the case of each rank that was killed, and the moment
        self.orphans = set()  # the processes and jobs of a killed driver

    def undisturbed(self):
        self.end(self.start(), may_fail=False)
        return self.summary()

    def disturbed(self, seed, count, cases, mean_delay_s, kinds):
        """Yields each interruption. One that would come after the campaign's end is dropped."""
        draw, run = random.Random(seed), None
        for results in sorted(draw.randrange(cases) for _ in range(count)):
            kind, delay_s = draw.choice(kinds), draw.expovariate(1 / mean_delay_s)
            choice, patience_s = draw.random(), draw.expovariate(1 / mean_delay_s)
            run, deadline = run or self.start(), time.monotonic() + _MOST_S
            while run.poll() is None and len(self._outputs()) < results:
                assert time.monotonic() < deadline, "it hangs"
                time.sleep(0.02)
            _has_ended(run, delay_s)
            target = None
            while not target and not _has_ended(run, 0.02):
                assert time.monotonic() < deadline, "it hangs"
                with suppress(psutil.NoSuchProcess):
                    target = getattr(self, f"kill_{kind}" if kind in VICTIMS else kind)(run, choice)
            self._require_nothing_lost()
            if not target:
                break
            yield kind, target
            if kind == "driver":  # Its jobs run on, until the next driver ends them.
                run.wait()
                self.orphans = self._running()
            elif kind in VICTIMS:
                # Left alone, it would finish every other case, and leave nothing to interrupt.
                if not _has_ended(run, patience_s):
                    # A driver that is interrupted as it starts has had no time to end those.
                    while self.orphans & self._running() and not _has_ended(run, 0.2):
                        assert time.monotonic() < deadline, "it hangs"
                    with suppress(psutil.NoSuchProcess, ValueError):
                        self._driver(run).send_signal(signal.SIGINT)
                if self.end(run, may_fail=True) == 0:
                    return
            run = None if kind in VICTIMS else run
        if run:
            self.end(run, may_fail=False)

    def complete(self, expected):
        found = self.undisturbed()
        both = {x: (found.get(x), expected.get(x)) for x in found | expected}
        assert found == expected, {x: pair for x, pair in both.items() if pair[0] != pair[1]}
        for name, moment in self.cut_short:
            made = self._result(name).provenance
            assert not made.started < moment < made.finished, f"{name} lost a rank, and counted"

    def start(self):
        with self.log.open("a") as log:
            return self.site.start_snakemake(self.campaign, output=log)

    def end(self, run, *, may_fail):
        """Wait for a run, and require that it lost nothing and left nothing running."""
        status, log = run.wait(_MOST_S), self.log.read_text()
        assert may_fail or status == 0, log[-3000:]
        self._require_nothing_lost()
        deadline = time.monotonic() + _GRACE_S
        while left := [*self._processes().values(), *self._jobs()]:
            assert time.monotonic() < deadline, f"left behind: {left}"
            time.sleep(0.2)
        return status

    def abandon(self):
        for process in self._processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def _running(self):
        return {*self._processes(), *self._jobs()}

    def _jobs(self):
        if self.site.profile != "slurm":
            return []
        return self.site.run("squeue", "--noheader", "--format=%i %k").splitlines()

    def _driver(self, run):
        return clusters.driver_of(run) if self.site.prefix else psutil.Process(run.pid)

    def _processes(self, *words):
        """Those that the campaign started, whoever their parent now is. Each has its own HOME."""
        found = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.site.folder):
                    found[process] = process.cmdline()
        return {k: v for k, v in found.items() if tuple(v[1 : 1 + len(words)]) == words}

    # Each of these says what it killed, or gives None. `choice` is from 0 to 1, and picks among
    # the processes and the ways to kill them.

    def kill_driver(self, run, choice):
        with suppress(ValueError):  # nsenter has not started it yet
            self._driver(run).kill()
            # These cases are short. Stopped, a rank cannot end unless the next driver ends it.
            for rank in self._processes(*_RANK) if choice < 0.5 else ():
                with suppress(psutil.NoSuchProcess):
                    rank.suspend()
            return f"after {len(self._outputs())} results"

    def kill_rank(self, run, choice):
        if not (ranks := self._processes(*_RANK)):
            return None
        rank, words = list(ranks.items())[int(choice * len(ranks))]
        rank.suspend()  # One that was already on its way out has not been killed.
        while rank.status() != psutil.STATUS_STOPPED:
            if have_ended([rank]):
                return None
            time.sleep(0.001)
        name = "/".join(Path(words[4]).parts[-3:-1])
        self.cut_short.append((name, datetime.now(UTC)))
        rank.kill()
        return name

    def kill_job(self, run, choice):
        if self.site.profile == "slurm" and choice < 0.5:
            if not (jobs := self._jobs()):
                return None
            number, _, name = jobs[int(2 * choice * len(jobs))].partition(" ")
            self.site.run("scancel", "--quiet", number)
            return f"scancel {name}"
        supervisors = self._processes("-P", "-m", "seatrial")
        if not supervisors:
            return None
        supervisor, words = list(supervisors.items())[int(choice * len(supervisors))]
        supervisor.kill()
        return " ".join(words[4:6])

    def suspend(self, run, choice):
        """As Ctrl-Z does, or with the ranks too, as when a whole session is frozen."""
        with suppress(ValueError):
            family = [driver := self._driver(run), *driver.children(recursive=True)]
            if choice < 0.5:
                family = [x for x in family if _group_of(x) == _group_of(driver)]
            for action in ("suspend", "resume"):
                for process in family:
                    with suppress(psutil.NoSuchProcess):
                        getattr(process, action)()
                time.sleep(2 + 20 * (choice % 0.5) if action == "suspend" else 0)
            run.send_signal(signal.SIGCONT)  # nsenter stops itself when its child stops.
            return f"{len(family)} process(es)"

    def freeze(self, run, choice):
        (controller := clusters.controller(self.site)).suspend()
        time.sleep(pause_s := 5 + 40 * choice)
        controller.resume()
        return f"for {pause_s:.0f} s"

    def restart(self, run, choice):
        flags, pause_s = ["-c"] if choice < 0.3 else [], 100 * choice % 20
        clusters.restart_controller(self.site, *flags, meanwhile=lambda: time.sleep(pause_s))
        return f"after {pause_s:.0f} s{', with its jobs forgotten' if flags else ''}"

    def preempt(self, run, choice):
        running = self.site.run("squeue", "--noheader", "--states=running", "--format=%N %k")
        if not (jobs := running.splitlines()):
            return None
        nodes, _, name = jobs[int(choice * len(jobs))].partition(" ")
        clusters.preempt(self.site, nodes)
        return name

    def _outputs(self):
        """pathlib's glob would trip over a scratch folder that vanishes."""
        root = self.site.results
        return [root / x for name in _OUTPUTS for x in glob.glob(f"*/*/{name}", root_dir=root)]

    def _require_nothing_lost(self):
        """A result holds the time of its making, so one that is redone differs."""
        now = {path: path.read_bytes() for path in self._outputs()}
        changed = [path for path, was in self.finished.items() if now.get(path) != was]
        assert not changed, f"lost or redone: {changed}"
        self.finished = now

    def _result(self, name):
        (path,) = (x for x in self._outputs() if x.parent == self.site.results / name)
        return Result.load(path)

    def summary(self):
        """Require a complete, tidy campaign. Gives all that two of them have in common."""
        site, summary = self.site, {}
        litter = [x for name in (*_SCRATCH, "superseded/*.json") for x in site.folder.rglob(name)]
        assert not litter, litter
        assert all((site.results / name).exists() for name in REPORTS)
        assert "All " in (site.results / "report.html").read_text().split('id="state"')[1][:10]
        attempts = site.attempts()
        for number, case in enumerate(Plan.load(site.results / "plan.json").cases):
            result, statuses = self._result(case.spec.folder), attempts[case.spec.folder]
            assert [x.status for x in statuses if x.status != "failed"] == ["measured"], statuses
            summary[number, case.spec.benchmark] = (
                # A sweep gives a percentile only if enough calls have fitted into its time.
                {(m.metric, m.node, m.part) for m in result.measurements if not _is_percentile(m)},
                # The test cluster's nodes share one page cache, so what they find there varies.
                {check.name for check in result.checks if "cache" not in check.name},
            )
        for path in site.files():
            summary[path.name] = hashlib.sha256(path.read_bytes()).hexdigest()
        return summary


def _is_percentile(measurement):
    return re.fullmatch(r"p\d+_time", measurement.metric)


def _group_of(process):
    with suppress(ProcessLookupError):
        return os.getpgid(process.pid)


def _has_ended(run, within_s):
    with suppress(subprocess.TimeoutExpired):
        run.wait(within_s)
    return run.poll() is not None


def interrupt(folder, profile, seeds, count, campaign_of=every_suite, mean_delay_s=3, kinds=()):
    """Yields each interruption. The folder of a seed that fails is kept."""
    expected = None
    for seed in itertools.chain([None], seeds):
        site = Site(folder / f"{profile}-{seed}")
        site.folder.mkdir()
        site.profile = profile
        cluster = clusters.slurm(site, settings=_SETTINGS) if profile == "slurm" else nullcontext()
        with cluster, ExitStack() as stack:
            trial = Trial(site, campaign_of(site))
            stack.callback(trial.abandon)
            if seed is None:
                expected = trial.undisturbed()
            else:
                cases = sum(isinstance(key, tuple) for key in expected)
                kinds = kinds or (*VICTIMS, *MISHAPS[profile])
                for interruption in trial.disturbed(seed, count, cases, mean_delay_s, kinds):
                    yield seed, *interruption
                trial.complete(expected)
        shutil.rmtree(site.folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profile", choices=["local", "slurm"])
    parser.add_argument("--kills", type=int, default=50, help="at least so many")
    parser.add_argument("--each", type=int, default=15, help="at most so many in one campaign")
    parser.add_argument("--seed", type=int, default=1, help="of the first campaign")
    arguments, counts = parser.parse_args(), Counter()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # See conftest.py.
    folder = Path(tempfile.mkdtemp(prefix="interruptions-"))
    print(f"Working in {folder}", flush=True)
    seeds = itertools.count(arguments.seed)
    seeds = itertools.takewhile(lambda _: counts.total() < arguments.kills, seeds)
    for seed, victim, target in interrupt(folder, arguments.profile, seeds, arguments.each):
        counts[victim] += 1
        print(f"{counts.total():3}  seed {seed}: {victim}, {target}", flush=True)
    folder.rmdir()
    print(f"Nothing was lost in {counts.total()} interruptions: {dict(counts)}")


if __name__ == "__main__":
    main()
