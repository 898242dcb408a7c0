"""Small made-up campaigns, one a week, for trends."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np

from benchmarks.fleet import SURVEY
from seatrial.core.faults import Decision, append

START, RATE, LATENCY = datetime(2026, 1, 4, 2, tzinfo=UTC), 700.0, 2.0


def time_of(week):
    return START + timedelta(weeks=week)


def write_week(folder, week, nodes, *, speed=None, scale="full", method=1, settings=None, **plan):
    """Each node has two GPUs with a rate and a latency, and the file system has a rate.

    All have 0.5% of noise. `speed(node, part)` gives a factor; the file system's node is "".
    """
    random, cases = np.random.default_rng(week), []
    speed = speed or (lambda node, part: 1)

    def store(suite, benchmark, case, node, subject, **outcome):
        spec = {"suite": suite, "benchmark": benchmark, "case": case, "method": method}
        spec |= {"scale": scale, "nodes": [node], "ranks": 1, "settings": settings or {}}
        provenance = {"hosts": [node], "command": [], "versions": {}, "fingerprints": {node: "x"}}
        provenance |= dict.fromkeys(("started", "finished"), time_of(week).isoformat())
        (folder / suite / case).mkdir(parents=True)
        content = {"spec": spec, "provenance": provenance, **outcome}
        (folder / suite / case / "result.json").write_text(json.dumps(content))
        cases.append({"spec": spec, "cost": None, "subject": subject})

    def measured(node, part, metric, usual, unit, better):
        factor = speed(node, part) * random.normal(1, 0.005)
        value = usual * factor if better == "higher" else usual / (factor or 1)
        one = {"metric": metric, "value": value, "unit": unit, "better": better}
        return one | {"node": node, "part": part, "role": "result"}

    for node in nodes:
        store("inventory", "inventory", node, node, "cluster", details=SURVEY)
        own = [
            measured(node, part, *metric)
            for metric in (("rate", RATE, "GB/s", "higher"), ("latency", LATENCY, "us", "lower"))
            for part in ("gpu0", "gpu1")
        ]
        store("node", "copy", f"copy-{node}", node, "node", measurements=own)
    shared = [measured("", "", "read_rate", 50, "GB/s", "higher")]
    store("commands", "scratch", "scratch", nodes[0], "storage", measurements=shared)
    plan = {"campaign": f"week{week}", "scale": scale, "seatrial": "made up", **plan}
    plan |= {"fingerprints": dict.fromkeys(nodes, "x"), "cases": cases}
    (folder / "plan.json").write_text(json.dumps(plan))
    return folder


def record_repair(folder, week, node):
    time = time_of(week) + timedelta(hours=5)
    append(folder, Decision(entry="retest", time=time, user="op", reason="new GPU", nodes=(node,)))
