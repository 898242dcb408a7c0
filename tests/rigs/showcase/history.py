"""What happened along the way: health checks, an interruption, a repair and a waiver."""

from datetime import timedelta

from seatrial.core import faults
from seatrial.core.attempts import ATTEMPTS, Attempt, append_attempt, read_attempts
from seatrial.core.execution.handover import Failure
from seatrial.core.faults import Decision, Evidence, PastFinding
from seatrial.core.health import HealthWarning
from seatrial.core.node_health import HEALTH, CampaignHealth, NodeHealth
from tests.rigs.burn_ins import HOUR, at
from tests.rigs.fleets import verdict_of
from tests.rigs.showcase.campaign import ALIVE, BEGAN


def add(campaign):
    folder = campaign.folder
    (folder / HEALTH).write_text(CampaignHealth(nodes=dict.fromkeys(ALIVE, NodeHealth())).text())
    text = "gpu7 reported Xid 79: the GPU has fallen off the bus."
    xid = HealthWarning(
        node="gpu30", part="gpu7", text=text, remedy="reboot", is_fault=True, check="xid"
    )
    for fault in faults.of_health([xid], "inventory/gpu30", at(4.1 * HOUR)):
        faults.append(folder, fault)
    faults.keep_faults(folder)
    for node in ALIVE[:2]:
        _interrupt(folder / f"node/gpu-burn-{node}")
    _repair(folder)
    _waive(folder)


def _interrupt(folder):
    (finished,) = read_attempts(folder)
    failure = Failure.of(KeyboardInterrupt())
    started = finished.started - timedelta(minutes=10)
    stopped = Attempt(
        started=started, finished=started + timedelta(minutes=1), hosts=finished.hosts,
        spec=finished.spec, status="failed", cause=failure.cause, cut_short=failure.cut_short,
    )  # fmt: skip
    (folder / ATTEMPTS).unlink()
    for attempt in (stopped, finished):
        append_attempt(folder, attempt)


def _repair(folder):
    case, where = "node/gemm-flops-gpu05", {"node": "gpu05", "part": "gpu0"}
    measured = Evidence(case=case, name="bf16_tc_flops", unit="GFLOP/s", value=512_000, **where)
    text = "Contract 4.2: 512 TFLOP/s on gpu05 gpu0, below the limit of 650 TFLOP/s"
    past = PastFinding(
        id="5ca1ab1e", kind="criterion", text=text, source=case, evidence=measured, **where
    )
    decision = Decision(
        entry="retest", time=BEGAN - timedelta(minutes=5), user="operator", verdict="reject",
        reason="GPU 0 was replaced, ticket 4702", findings=(past,), nodes=("gpu05",),
        replaces={case: BEGAN - timedelta(days=2)},
    )  # fmt: skip
    faults.append(folder, decision)


def _waive(folder):
    own = (x for x in verdict_of(folder).findings if x.node == "gpu15")
    past = tuple(PastFinding(**{x: getattr(y, x) for x in PastFinding.model_fields}) for y in own)
    decision = Decision(
        entry="waive", time=at(5 * HOUR), user="operator", verdict="reject", findings=past,
        reason="The vendor replaces the disk next week, ticket 4711",
    )  # fmt: skip
    faults.append(folder, decision)
