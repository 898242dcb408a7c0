import fcntl
import os
import signal

import pytest

from seatrial.core.attempts import read_attempts
from seatrial.core.execution.running import settle
from seatrial.core.result import Result
from tests.rigs import campaigns
from tests.rigs.site import SEATRIAL, Site, storage, training
from tests.rigs.waiting import have_ended, ranks_of, until


def campaign(params=None, ranks=1):
    entry = training(params=params, accelerators=ranks)
    return storage(entry, datagen_ranks_per_node=1, host_memory="1 GiB")


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    assert not campaigns.measure_pending(site, campaign(), "datasize", "datagen")
    return site.folder, campaigns.snapshot(site.folder, tmp_path_factory.mktemp("copy"))


@pytest.fixture
def with_dataset(dataset):
    folder, restore = dataset
    restore()
    return Site(folder)


def echo(site):
    """The cheapest case."""
    return site.plan({"node": campaigns.commands(own="echo 1")})["command"]


def start(site, case):
    return site.start(*SEATRIAL, "measure", case, "--out", case)


def start_long_training(site, ranks):
    long = campaign({"train.computation_time": 0.05, "train.epochs": 500}, ranks)
    case = site.plan(long)["training"]
    job = start(site, case)
    until(lambda: (case / "log.txt").exists() and "epoch 1 of" in (case / "log.txt").read_text())
    return case, job


@pytest.mark.full
def test_a_lost_rank_fails_the_case(with_dataset):
    case, job = start_long_training(with_dataset, 2)
    ranks = ranks_of(job)
    shared = [x.path for x in ranks[1].memory_maps() if x.path.startswith("/dev/shm/")]
    ranks[1].kill()
    with_dataset.finish(job, fails=True)
    until(lambda: have_ended(ranks))
    assert not (case / "result.json").exists()
    # It was cut short, so the next run does not make its dataset again.
    assert [(x.status, x.cut_short) for x in read_attempts(case)] == [("failed", True)]
    assert shared
    assert not any(map(os.path.exists, shared))


@pytest.mark.full
@pytest.mark.parametrize(("number", "count"), [(signal.SIGINT, 2), (signal.SIGTERM, 1)])
def test_an_interruption_ends_the_ranks_and_is_recorded(with_dataset, number, count):
    case, job = start_long_training(with_dataset, count)
    ranks = ranks_of(job)
    job.send_signal(number)
    with_dataset.finish(job, fails=True)
    until(lambda: have_ended(ranks))
    assert not (case / "result.json").exists()
    assert [attempt.cause for attempt in read_attempts(case)] == ["It was interrupted."]


@pytest.mark.full
def test_an_attempt_that_was_killed_outright_is_recorded(site):
    gate = site.hold("/mpi/")
    case = site.plan({"mpi": {"benchmarks": "imb-allreduce", "max_size": 4}})["imb-allreduce"]
    job = start(site, case)
    ranks = until(lambda: len(found := ranks_of(job)) == 2 and found)
    job.kill()
    job.communicate()
    until(lambda: have_ended(ranks))
    gate.unlink()
    site.measure(case)
    assert [attempt.status for attempt in read_attempts(case)] == ["failed", "measured"]


@pytest.mark.full
def test_jobs_of_separate_commands_take_turns(site):
    case, gate = echo(site), site.hold("/node/")
    first = start(site, case)
    until(gate.with_name("gate-reached").exists)
    second = site.start(*SEATRIAL, "measure", case, "--out", "other")
    assert "waiting for another Seatrial job" in second.stdout.readline()
    gate.unlink()
    site.finish(first)
    site.finish(second)
    earlier, later = (Result.load(x / "result.json") for x in (case, site.folder / "other"))
    assert earlier.provenance.finished <= later.provenance.started


def test_measuring_again_keeps_the_earlier_result(site):
    case, results = echo(site), []
    for _ in range(2):
        campaigns.output_of(site, "measure", case, "--out", case)
        results.append(Result.load(case / "result.json"))
    assert results[0] != results[1]
    assert [Result.load(path) for path in (case / "superseded").iterdir()] == results[:1]


def test_a_kill_after_the_result_is_written_is_no_failure(site):
    case = site.plan({"node": campaigns.commands(own="echo 1")})["inventory"]
    (case / "attempts.jsonl").touch()
    with (case / "attempts.jsonl").open() as attempts:
        # A lease blocks a writer's open, so the supervisor stops before it records its attempt.
        fcntl.fcntl(attempts, fcntl.F_SETSIG, signal.SIGURG)  # The default, SIGIO, ends pytest.
        fcntl.fcntl(attempts, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        job = start(site, case)
        until((case / "result.json").exists)
        job.kill()
        job.communicate()
    assert settle(case)
    assert [attempt.status for attempt in read_attempts(case)] == ["measured"]


@pytest.mark.full
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_defect_that_a_rank_found_outlives_its_supervisor(with_dataset, number):
    site = with_dataset
    case = site.plan(campaign())["training"]
    for path in site.files():
        content = path.read_bytes()
        path.write_bytes(content[:5000] + bytes(100) + content[5100:])
    gate = site.hold("cosmoflow-h100")
    job = start(site, case)
    until(gate.with_name("gate-reached").exists)
    job.send_signal(signal.SIGSTOP)
    gate.unlink()
    until(lambda: list(case.glob(".running/cause-*")))
    job.send_signal(number)
    job.send_signal(signal.SIGCONT)
    job.communicate()
    settle(case)
    (attempt,) = read_attempts(case)
    assert attempt.defect
    assert str(site.data) in attempt.cause
