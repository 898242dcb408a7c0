"""Each job's fate, with a stand-in for SLURM's commands and a clock that the test sets."""

from dataclasses import replace

import pytest

from seatrial.campaign.run.job_queue import MOST_RESUBMISSIONS, Fate, JobQueue, Submission
from seatrial.core.errors import SeatrialError
from seatrial.core.execution import slurm, slurm_jobs

LIMIT_S = 600
EXCLUDE = "To go on without a node, add it to cluster.exclude."


class Cluster:
    """n1 is healthy, n2 to n5 are down, and n6 has missed a ping."""

    def __init__(self, monkeypatch, most_jobs=None):
        self.jobs, self.cancelled, self.fates, self.said = {}, [], {}, []
        self.is_silent, self.refusal, self.most_submitted = False, "", None
        self.nodes = {f"n{x}": slurm.Node(1, 0, f"n{x} is down.") for x in range(2, 6)}
        self.nodes |= {"n1": slurm.Node(1, 0, ""), "n6": slurm.Node(1, 0, "mute", may_return=True)}
        monkeypatch.setattr(slurm, "nodes", lambda: self.nodes)
        monkeypatch.setattr(slurm_jobs, "listed", self._listed)
        monkeypatch.setattr(slurm_jobs, "submit", self._submit)
        monkeypatch.setattr(slurm_jobs, "cancel", self._cancel)
        self.queue = JobQueue("ours", self.said.append, queue_limit_s=LIMIT_S, most_jobs=most_jobs)
        self.submitted = 0

    def _listed(self, prefix):
        if self.is_silent:
            raise slurm.NoAnswerError("Socket timed out.")
        return list(self.jobs.values())

    def _submit(self, name, flags, commands):
        if self.refusal:
            raise SeatrialError(self.refusal)
        if sum(not x.has_ended for x in self.jobs.values()) == self.most_submitted:
            raise SeatrialError("sbatch failed: AssocMaxSubmitJobLimit")
        self.submitted += 1
        self.jobs[self.submitted] = slurm_jobs.Job(
            str(self.submitted), name, "PENDING", "Resources"
        )
        self._listed("")  # A stopped controller takes the job, and answers too late.
        return str(self.submitted)

    def _cancel(self, ids):
        for number in ids:
            self.cancelled.append(int(number))
            self.set(int(number), state="CANCELLED")

    def set(self, number, **fields):
        self.jobs[number] = replace(self.jobs[number], **fields)

    def add(self, label="a", nodes=("n1",), review=lambda fate: fate):
        def on_end(fate):
            assert label not in self.fates
            self.fates[label] = fate

        self.queue._arrivals.append(Submission(label, nodes, [], "true", 3600, review, on_end))

    def look(self, *times_s):
        for now_s in times_s:
            self.queue.look(now_s)
        return self.fates


@pytest.fixture
def cluster(monkeypatch):
    return Cluster(monkeypatch)


@pytest.fixture
def queued(cluster):
    """With one pending job, number 1, since the time 0."""
    cluster.add()
    cluster.look(0)
    return cluster


# The reasons are from SLURM's job_state_reason.c, and the sentences from its partition_mgr.c.
@pytest.mark.parametrize(
    "reason",
    [
        *("BadConstraints", "InvalidAccount", "InvalidQOS", "PartitionConfig"),
        *("PartitionNodeLimit", "PartitionTimeLimit", "ReservationDeleted", "ReservationInvalid"),
        *("QOSMaxWallDurationPerJobLimit", "AssocMaxNodePerJobLimit", "QOSMaxGRESPerNode"),
        *("QOSMinCpuNotSatisfied", "QOSMinGRES", "AssocMaxMemPerNode", "MaxMemPerLimit"),
        *("AccountNotAllowed", "QOSNotAllowed"),
        "Job's account not permitted to use this partition (gpu allows a not b)",
        "Job's QOS not known, so it can't use this partition (gpu allows a)",
    ],
)
def test_a_job_that_can_never_start_is_cancelled_at_once(queued, reason):
    queued.set(1, reason=reason)
    assert queued.look(1) == {"a": Fate("refused", f"SLURM would never start its job: {reason}.")}
    assert queued.cancelled == [1]


@pytest.mark.parametrize(
    "reason", ["Priority", "Reservation", "QOSMaxNodePerUserLimit", "AssocGrpNodeLimit"]
)
def test_a_job_that_may_yet_start_waits_until_the_queue_limit(queued, reason):
    queued.set(1, reason=reason)
    assert not queued.look(1, LIMIT_S)
    assert queued.look(LIMIT_S + 1)["a"].cause == (
        f"Its job waited in the queue ({reason}) for over 10 min, "
        "which is cluster.slurm.queue_limit."
    )


def test_time_behind_the_campaigns_own_jobs_does_not_count(queued):
    queued.add("b")
    queued.look(0)
    queued.set(2, state="RUNNING")
    assert not queued.look(5 * LIMIT_S)
    queued.set(2, state="COMPLETED")
    assert list(queued.look(6 * LIMIT_S)) == ["b"]
    assert queued.look(6 * LIMIT_S + 1)["a"].kind == "refused"


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        (("n1", "n2"), f"n2 is down. {EXCLUDE}"),
        (("n2", "n3", "n4", "n5"), f"n2 is down. n3 is down. n4 is down. {EXCLUDE}"),
    ],
)
def test_a_job_for_a_faulty_node_is_cancelled_with_the_nodes_fault(cluster, nodes, cause):
    cluster.add(nodes=nodes)
    unusable = tuple(x for x in nodes if x != "n1")
    assert cluster.look(0, 1) == {"a": Fate("failed", cause, unusable=unusable)}


def test_a_node_that_missed_a_ping_gets_a_minute(cluster):
    cluster.add(nodes=("n6",))
    assert not cluster.look(0, 1, 61)
    assert cluster.look(62)["a"].cause.startswith("mute")


def test_a_running_job_is_left_alone_on_a_drained_node_until_long_after_its_limit(cluster):
    cluster.add(nodes=("n2",))
    cluster.look(0)
    cluster.set(1, state="RUNNING")
    assert not cluster.look(1, 4200)
    assert "still RUNNING after" in cluster.look(4202)["a"].cause


@pytest.mark.parametrize("state", ["COMPLETING", "SUSPENDED", "CONFIGURING", "A_NEW_STATE"])
def test_no_state_lasts_for_ever(queued, state):
    queued.set(1, state=state)
    assert not queued.look(1, 2)
    assert state in queued.look(1000)["a"].cause


@pytest.mark.parametrize("state", ["FAILED", "CANCELLED", "NODE_FAIL", "TIMEOUT", "OUT_OF_MEMORY"])
def test_a_job_that_failed_is_not_submitted_again(queued, state):
    queued.set(1, state=state)
    assert queued.look(1, 2)["a"].cause == f"Its SLURM job 1 ended as {state}."
    assert queued.submitted == 1


def test_a_job_that_is_always_preempted_is_given_up(queued):
    for number in range(1, MOST_RESUBMISSIONS + 2):
        assert not queued.fates
        queued.set(number, state="PREEMPTED", is_preempted=True)
        queued.look(number)
    assert queued.fates["a"].cause.endswith("preempted. It has lost 4 jobs, so it was given up.")
    assert queued.submitted == 4


@pytest.mark.parametrize(("left_its_result", "submitted"), [(True, 1), (False, 2)])
def test_a_forgotten_job_is_judged_by_its_files(cluster, left_its_result, submitted):
    cluster.add(review=lambda fate: Fate("completed") if left_its_result else fate)
    cluster.look(0)
    cluster.jobs.clear()
    assert bool(cluster.look(1, 20)) == left_its_result
    assert cluster.submitted == submitted


def test_jobs_outlast_a_silent_controller(queued):
    queued.is_silent = True
    assert not queued.look(1, LIMIT_S)
    queued.is_silent = False
    queued.set(1, state="COMPLETED")
    assert queued.look(LIMIT_S + 1)["a"].kind == "completed"
    assert [line.split(",")[0] for line in queued.said] == [
        "Waiting for SLURM",
        "SLURM answers again.",
    ]


def test_a_controller_that_stays_silent_ends_every_job(queued):
    queued.is_silent = True
    queued.add("b")
    fates = queued.look(1, LIMIT_S + 2)
    assert [x.cause[:33] for x in fates.values()] == ["SLURM did not answer for over 10 "] * 2


def test_a_job_that_was_taken_without_an_answer_is_not_submitted_twice(cluster):
    cluster.is_silent = True
    cluster.add()
    cluster.look(0, 1)
    cluster.is_silent = False
    cluster.look(2, 100)
    cluster.set(1, state="COMPLETED")
    assert (cluster.look(101)["a"].kind, cluster.submitted) == ("completed", 1)


def test_a_job_that_turns_up_after_its_replacement_is_cancelled(cluster):
    cluster.is_silent = True
    cluster.add()
    cluster.look(0)
    cluster.is_silent, late = False, cluster.jobs.pop(1)
    cluster.look(1, 20)
    cluster.jobs[1] = late
    cluster.look(21)
    assert (cluster.submitted, cluster.cancelled) == (2, [1])


@pytest.mark.parametrize("limit", ["--jobs", "MaxSubmitJobs"])
def test_jobs_take_turns_under_a_limit(monkeypatch, limit):
    cluster = Cluster(monkeypatch, most_jobs=1 if limit == "--jobs" else None)
    cluster.most_submitted = None if limit == "--jobs" else 1
    for label in "abc":
        cluster.add(label)
    for number in (1, 2, 3):
        cluster.look(number)
        assert cluster.submitted == number
        cluster.set(number, state="COMPLETED")
    assert [x.kind for x in cluster.look(4).values()] == ["completed"] * 3


@pytest.mark.parametrize("refusal", ["Invalid account", "QOSMaxSubmitJobPerUserLimit"])
def test_a_refusal_is_given_in_slurms_words(cluster, refusal):
    cluster.refusal = refusal
    cluster.add()
    assert cluster.look(0) == {"a": Fate("refused", f"SLURM did not take its job: {refusal}")}


def test_an_error_in_reviewing_a_job_still_ends_it(cluster):
    cluster.add(review=lambda _: 1 / 0)
    cluster.look(0)
    cluster.set(1, state="COMPLETED")
    assert cluster.look(1) == {"a": Fate("failed", "division by zero")}
