"""Reading what SLURM's commands print. The lines have the forms that their manuals give."""

import pytest

from seatrial.core.errors import SeatrialError
from seatrial.core.execution import slurm, slurm_jobs


@pytest.fixture
def prints(monkeypatch):
    return lambda *lines: monkeypatch.setattr(slurm, "ask", lambda *command: "\n".join(lines))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("MaxTime=UNLIMITED Nodes=n[1-2] MaxMemPerNode=UNLIMITED", (("n1", "n2"), None, None)),
        ("MaxTime=1-12:00:00 Nodes=a,b MaxMemPerNode=4096", (("a", "b"), 36 * 3600, 4096)),
        ("MaxTime=00:30:00 Nodes=(null) MaxMemPerCPU=100", ((), 1800, None, 100)),
    ],
)
def test_a_partitions_nodes_and_limits(prints, fields, expected):
    prints(
        "PartitionName=other AllocNodes=ALL Default=NO MaxTime=00:01:00 Nodes=x",
        f"PartitionName=gpu AllocNodes=ALL Default=YES MaxNodes=UNLIMITED {fields}",
    )
    assert slurm.partition(None) == slurm.partition("gpu") == slurm.Partition("gpu", *expected)


@pytest.mark.parametrize(("name", "cause"), [("gpus", "nearest is 'gpu'"), (None, "no default")])
def test_a_partition_that_does_not_exist_is_named(prints, name, cause):
    prints("PartitionName=gpu Default=NO MaxTime=UNLIMITED Nodes=n1")
    with pytest.raises(SeatrialError, match=cause):
        slurm.partition(name)


@pytest.mark.parametrize(
    ("fields", "memory_mib", "gpus"),
    [
        ("Gres=(null)", 1000, 0),
        ("Gres=gpu:8(S:0-1) MemSpecLimit=200", 800, 8),
        ("Gres=nic:2,gpu:h100:4(S:0),gpu:a100:2(S:1),gpumem:80", 1000, 6),
    ],
)
def test_a_nodes_memory_and_gpus(prints, fields, memory_mib, gpus):
    prints(f"NodeName=n1 OS=Linux 6.1.0 #1 SMP  RealMemory=1000 {fields} State=IDLE")
    assert slurm.nodes() == {"n1": slurm.Node(memory_mib, gpus, "")}


@pytest.mark.parametrize(
    ("state", "fault"),
    [
        ("ALLOCATED", ""),
        ("IDLE+MAINTENANCE+RESERVED", ""),
        ("ALLOCATED+NOT_RESPONDING+POWERING_UP", ""),
        ("MIXED*#", ""),
        ("IDLE+CLOUD+POWERED_DOWN+NOT_RESPONDING", ""),
        ("DOWN+NOT_RESPONDING+REBOOT_ISSUED", ""),
        ("DOWN+POWERED_DOWN", "SLURM has n1 as DOWN+POWERED_DOWN."),
        ("IDLE*", "SLURM has n1 as IDLE*."),
        ("DOWN+NOT_RESPONDING", "SLURM has n1 as DOWN+NOT_RESPONDING."),
        ("IDLE+DRAIN Reason=bad fan [root]", "SLURM has n1 as IDLE+DRAIN (bad fan [root])."),
        ("DOWN Reason=was State=IDLE", "SLURM has n1 as DOWN (was)."),
    ],
)
def test_a_node_that_takes_no_job_says_why(prints, state, fault):
    prints(f"NodeName=n1 RealMemory=1 State={state}")
    assert slurm.nodes()["n1"].fault == fault


def test_only_the_campaigns_jobs_are_listed(prints):
    prints(
        "7|PENDING|N/A|0|ours-a|Resources|x", "8|FAILED|N/A|0|ours-c|None", "9|RUNNING|N/A|0|mine|"
    )
    assert slurm_jobs.unfinished("ours") == [
        slurm_jobs.Job("7", "ours-a", "PENDING", "Resources|x")
    ]


@pytest.mark.parametrize("printed", ["16896", "66:0"], ids=["22.05", "23.02"])
def test_a_jobs_exit_status_and_its_preemption_after_a_grace_time(prints, printed):
    prints(f"7|FAILED|2026-01-02T03:04:05|{printed}|ours|NonZeroExitCode")
    (job,) = slurm_jobs.listed("ours")
    assert (job.exit_status, job.is_preempted, job.has_ended) == (66, True, True)


def test_the_clusters_memory_limit_holds_where_the_partition_has_none(monkeypatch):
    partition = "PartitionName=a Default=YES MaxTime=UNLIMITED Nodes=n1 MaxMemPerNode=UNLIMITED"
    printed = {"config": "DefMemPerCPU            = 10\nMaxMemPerCPU            = 1000\n"}
    monkeypatch.setattr(slurm, "ask", lambda *words: printed.get(words[-1], partition))
    assert slurm.partition(None).max_memory_per_cpu_mib == 1000


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (
            "srun: error: Unable to confirm allocation for job 7: Socket timed out on send/recv",
            True,
        ),
        ("srun: error: Unable to create step for job 7: Unable to contact slurm controller", True),
        ("srun: error: Unable to create step for job 7: Memory required by task", False),
        ("curl: Connection refused", False),
    ],
)
def test_srun_is_heard_to_miss_the_controller(output, expected):
    assert slurm.srun_had_no_answer(output) == expected


def test_without_slurm_no_state_is_made_up(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SeatrialError, match="scontrol is not on PATH"):
        slurm.nodes()
