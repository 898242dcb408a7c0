"""Small made-up campaigns, and changes to their stored results."""

import json
from contextlib import contextmanager

from benchmarks.fleet import write_fleet
from seatrial.analysis.campaign import load_results
from seatrial.analysis.verdict import judge
from seatrial.core.config.acceptance import Acceptance, Criterion, Outliers
from seatrial.core.confirmation import reading_folder
from seatrial.core.plan import result_digest

FLOOR = {"benchmark": "gemm-flops", "metric": "rate0", "at_least": "650 TFLOP/s"}


def fleet(folder, *criteria, nodes=6, outliers=None, confirm_s=3600, reference=(), **more):
    """Each of five benchmarks has one metric: rate0 for gemm-flops, rate1 for mem-bw, …"""
    listed = [Criterion.model_validate(criterion) for criterion in criteria]
    acceptance = Acceptance.of(
        listed, Outliers.model_validate(outliers or {}), confirm_s, reference
    )
    write_fleet(folder, nodes, 5, acceptance=acceptance, **more)
    return folder


def verdict_of(folder):
    return judge(load_results(folder))


@contextmanager
def edited(folder, case):
    path = folder / case / "result.json"
    yield (content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))


def names(count):
    return [f"gpu{number:04}" for number in range(1, count + 1)]


def whole(nodes, factor):
    """For `slow`: every GPU of these nodes."""
    return {(node, f"gpu{gpu}"): factor for node in nodes for gpu in range(8)}


def replan(folder, **changes):
    plan = json.loads((folder / "plan.json").read_text())
    (folder / "plan.json").write_text(json.dumps(plan | changes))


def add_case(folder, name, nodes, measurements=(), *, benchmark=None, subject=None, **outcome):
    """A case of any suite, with its result. `measurements` may leave out what is usual."""
    suite, case = name.split("/")
    spec = {"suite": suite, "benchmark": benchmark or case.rpartition("-")[0], "case": case}
    spec |= {"method": 1, "scale": "full", "nodes": nodes, "ranks": len(nodes), "settings": {}}
    provenance = json.loads((folder / "inventory/gpu0001/result.json").read_text())["provenance"]
    provenance["fingerprints"] = dict.fromkeys(nodes, "made up")
    usual = {"unit": "GB/s", "better": "higher", "role": "result"}
    outcome |= {"measurements": [usual | m for m in measurements]}
    (folder / name).mkdir(parents=True, exist_ok=True)
    content = {"spec": spec, "provenance": provenance, **outcome}
    (folder / name / "result.json").write_text(json.dumps(content))
    cases = json.loads((folder / "plan.json").read_text())["cases"]
    replan(folder, cases=[*cases, {"spec": spec, "cost": None, "subject": subject}])


def on_each(folder, benchmark, values, metric="rate", **more):
    """One measurement a node. A value may come with its conditions."""
    for node, value in zip(names(len(values)), values, strict=True):
        value, conditions = value if isinstance(value, tuple) else (value, {})
        one = {"metric": metric, "value": value, "node": node, "conditions": conditions, **more}
        add_case(folder, f"node/{benchmark}-{node}", [node], [one])


def read_again(folder, case, *factors):
    """Later readings of a case, as its first times these factors."""
    first = (folder / case / "result.json").read_text()
    for number, factor in enumerate(factors, start=2):
        content = json.loads(first)
        for m in content["measurements"]:
            m["value"] *= factor
        (path := folder / reading_folder(case, result_digest(folder / case), number)).mkdir(
            parents=True
        )
        (path / "result.json").write_text(json.dumps(content))
