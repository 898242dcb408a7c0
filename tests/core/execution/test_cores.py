"""Nodes of 64 cores, where CPU n and CPU n + 64 are the two threads of one."""

import pytest

from seatrial.core.errors import SeatrialError
from seatrial.core.execution.cores import Affinity, require_cores
from seatrial.core.execution.launch import Launch

SLURM, SSH = Launch(transport="slurm", cpus=128), Launch(transport="ssh")


def on(cores, host="a", first=0, threads=2, of_init=128):
    one = (2**cores - 1) << first
    both = one | one << 64
    return Affinity(host, both if threads == 2 else one, both, 128, of_init)


def slurm(**fields):
    return SLURM.model_copy(update=fields)


@pytest.mark.parametrize(
    ("launch", "processes", "bound", "had"),
    [
        (SLURM, [on(1)], False, "2 of the 128 CPUs of a, and needs 128"),
        (SLURM, [on(64), on(63, "b")], False, "126 of the 128 CPUs of b, and"),
        (SLURM, [on(1)] * 8, True, "2 of the 128 CPUs of a, and needs 8"),
        (slurm(cpus=None), [on(1)], False, "and needs 65"),
        (slurm(allocation=("--core-spec=8",)), [on(1)], False, "and needs 65"),
        (SSH, [on(64), on(32, "b")], False, "64 of the 128 CPUs of b"),
    ],
)
def test_a_confined_case_fails_and_blames_no_node(launch, processes, bound, had):
    with pytest.raises(SeatrialError, match=had) as raised:
        require_cores(processes, launch, bound=bound)
    assert raised.value.defect is None


@pytest.mark.parametrize(
    ("launch", "processes", "bound", "cpus", "warns"),
    [
        (SLURM, [on(64)], False, 128, False),
        (slurm(cpus=256), [on(64)], False, 128, False),  # SLURM claims more than there are.
        (slurm(cpus=112), [on(56)], False, 112, False),  # CoreSpecCount
        (slurm(allocation=("--core-spec=8",)), [on(56)], False, 112, False),
        (SLURM, [on(64, threads=1)], False, 64, False),  # --hint=nomultithread
        (SLURM, [on(1, first=x) for x in range(8)], True, 16, False),
        (slurm(launcher_flags=("--cpu-bind=cores",)), [on(1), on(1, first=1)], False, 4, True),
        (SSH, [on(60)], False, 120, False),
        (SSH, [on(4, of_init=8)], False, 8, True),  # The host is a container.
        (Launch(), [on(1)], False, 2, True),
    ],
)
def test_fewer_cores_by_intent_are_only_recorded(launch, processes, bound, cpus, warns):
    cores = require_cores(processes, launch, bound=bound)
    assert cores.check.evidence.endswith(f" {cpus} of the 128 CPUs of a")
    assert bool(cores.warnings) == warns


def test_a_launchers_flags_excuse_no_process_that_it_did_not_start():
    with pytest.raises(SeatrialError, match="confined"):
        require_cores([on(1)], slurm(launcher_flags=("--cpu-bind=cores",)), launched=False)
