"""Made-up campaigns in which every node has its own serial numbers, specs and logs."""

import json
from datetime import UTC, datetime, timedelta

from seatrial.core.attempts import Attempt, append_attempt
from seatrial.core.plan import require_plan, spec_digest
from tests.rigs.fleets import FLOOR, edited, fleet

START = datetime(2026, 1, 1, tzinfo=UTC)
BAD, CASE = "gpu0003", "node/gemm-flops-gpu0003"


def at(hours):
    return START + timedelta(hours=hours)


def bus_id(slot):
    return f"0000:{0x18 + slot:02x}:00.0"


def survey(node, generation=""):
    """The details of an inventory that tell this node's parts from any others."""
    gpus = [
        {"bus_id": bus_id(x), "model": "made-up GPU", "uuid": f"GPU-{node}-{x}{generation}"}
        for x in range(8)
    ]
    port = {"name": "a/1", "active": True, "rate_gbps": 400, "bus_id": "0000:40:00.0"}
    identity = {
        "node": {"serial": f"CHASSIS-{node}"},
        "gpus": {bus_id(x): {"serial": f"SN-{node}-{x}{generation}"} for x in range(8)},
        "adapters": {"a": {"serial": f"NIC-{node}", "firmware": "28.39"}},
    }
    return {"gpus": gpus, "rdma_ports": [port], "identity": identity}


def attempted(folder, case, started, output="", *, digest="", hosts=(BAD,), **ending):
    """An attempt's line in attempts.jsonl, and its lines in the log."""
    ending = {"status": "measured", "finished": started + timedelta(seconds=1)} | ending
    (folder / case).mkdir(parents=True, exist_ok=True)
    append_attempt(folder / case, Attempt(started=started, hosts=hosts, spec=digest, **ending))
    with (folder / case / "log.txt").open("a") as log:
        log.write(f"# {started:%Y-%m-%d %H:%M:%S} UTC: env python\n{output}\n")


def with_hardware(folder, *, slow=None, slots=range(8), nodes=4, **more):
    """By default gpu2 of BAD misses its limit. `slots` holds the slot of gpu0, gpu1, …"""
    fleet(folder, FLOOR, nodes=nodes, slow={(BAD, "gpu2"): 0.5} if slow is None else slow, **more)
    for spec in (case.spec for case in require_plan(folder).cases):
        (node,) = spec.nodes
        (folder / spec.folder / "spec.json").write_text(spec.text())
        output = f"output of {spec.case}"
        attempted(folder, spec.folder, START, output, digest=spec_digest(spec), hosts=spec.nodes)
        with edited(folder, spec.folder) as result:
            if spec.suite == "inventory":
                result["details"] |= survey(node)
            elif slots:
                parts = {f"{node} gpu{x}": {"bus_id": bus_id(y)} for x, y in enumerate(slots)}
                result["details"] = {"parts": parts}
    return folder


def respecified(folder, case, **changes):
    """Change a case's spec wherever it is stored."""
    plan = json.loads((folder / "plan.json").read_text())
    spec = next(x["spec"] for x in plan["cases"] if "{suite}/{case}".format(**x["spec"]) == case)
    spec |= changes
    (folder / "plan.json").write_text(json.dumps(plan))
    (folder / case / "spec.json").write_text(json.dumps(spec))
    with edited(folder, case) as result:
        result["spec"] = spec


def health_state(folder, node, time, generation="", **options):
    known = survey(node, generation)
    gpus = [x | known["identity"]["gpus"][x["bus_id"]] for x in known["gpus"]]
    content = {"time": time.isoformat(), "state": {"gpus": gpus, "ports": []}, "options": options}
    (folder / "inventory" / node / "health-state.json").write_text(json.dumps(content))
