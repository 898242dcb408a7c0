"""A suspended driver, a suspended rank and a hung mount, on this machine."""

import os
import sys

import psutil
import pytest

from seatrial.campaign.run import orphans
from seatrial.core.attempts import read_attempts
from seatrial.core.execution.process import follow
from tests.rigs import mounts
from tests.rigs.site import SEATRIAL, storage, training
from tests.rigs.waiting import have_ended, ranks_of, until


def test_a_suspension_does_not_count_against_a_time_limit():
    """The program stops us and itself, as Ctrl-Z would, for longer than the limit."""
    wake = "(sleep 3.5; kill -CONT $PPID; sleep 0.2; kill -CONT $$) &"
    if not (child := os.fork()):
        ended = follow(["sh", "-c", f"{wake} kill -STOP $PPID $$; wait"], 3, print)
        os._exit(0 if ended.status == 0 else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_case_whose_ranks_were_suspended_is_measured_again(site):
    case = site.plan({"mpi": {"benchmarks": "imb-barrier"}})["imb-barrier"]
    # They stop themselves in their first attempt, once they have joined.
    site.plant(
        "import signal\n"
        f"if not os.path.exists({str(case / 'attempts.jsonl')!r}):\n"
        "    sys.addaudithook(lambda event, about: event == 'os.mkdir' and 'seatrial-node' in "
        "str(about[0]) and os.kill(os.getpid(), signal.SIGSTOP))"
    )
    run = site.start(*SEATRIAL, "measure", case, "--out", case)
    stopped = until(lambda: [x for x in ranks_of(run) if x.status() == psutil.STATUS_STOPPED])
    stopped[0].resume()
    assert "Measuring it again" in site.finish(run)
    assert [x.status for x in read_attempts(case)] == ["failed", "measured"]


@pytest.mark.full
def test_a_hung_data_mount_is_named(site):
    (source := site.folder / "server").mkdir()
    site.write(storage(training(), data_dir="data"))
    site.prefix = mounts.through_fuse(source, site.data)
    # The server is the first child of the process that runs this script.
    script = """
        server=$(cut -d' ' -f1 /proc/$PPID/task/$PPID/children)
        kill -STOP $server
        for command in plan run; do ("$@" $command; echo "exit $?") & done
        wait
    """
    output = site.run("sh", "-c", script, "sh", *SEATRIAL)
    assert output.count(f"{site.data} did not answer on") == output.count("exit 1") == 2


def test_a_stopped_rank_is_ended_though_its_supervisor_was_killed(site):
    case, gate = (
        site.plan({"mpi": {"benchmarks": "imb-barrier"}})["imb-barrier"],
        site.hold("/mpi/"),
    )
    site.environment[orphans.RESULTS_VARIABLE] = "results/default"
    run = site.start(*SEATRIAL, "measure", case, "--out", case)
    until(lambda: gate.with_name("gate-reached").exists() and len(ranks_of(run)) == 2)
    for rank in (ranks := ranks_of(run)):
        rank.suspend()
    run.kill()
    run.wait()
    orphans.end_jobs(site.results, on_slurm=False)
    assert until(lambda: have_ended(ranks), limit_s=10)


ORPHAN = """
import multiprocessing, os, time
from seatrial.core.execution.parent_watch import end_with_spawner
def work():
    end_with_spawner()
    time.sleep(60)
    print("it outlived its parent")
if __name__ == "__main__":
    multiprocessing.get_context("spawn").Process(target=work).start()
    os._exit(0)
"""


def test_a_worker_ends_though_its_rank_was_killed_before_it_had_started(site):
    (site.folder / "rank.py").write_text(ORPHAN)
    assert site.run(sys.executable, "rank.py") == ""  # It returns once the worker has ended too.
