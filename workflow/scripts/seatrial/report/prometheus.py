"""`metrics.prom`, for node_exporter's textfile collector. docs/outputs.md lists the metrics.

No user's text is part of a metric's name or of its help, which must be equal in all of the
collector's files. No sample has a timestamp, since the collector then skips the whole file.
"""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import get_args

import numpy as np

from seatrial import __version__
from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.limits import Status
from seatrial.analysis.main_metrics import Candidate, blamed_node, main_metrics, results_to_follow
from seatrial.analysis.series import Series
from seatrial.analysis.verdict import Ruling, Verdict
from seatrial.core import plan as layout
from seatrial.core.config.quantities import convert
from seatrial.core.groups import grouped
from seatrial.report.for_programs import effect_of, measured_between
from seatrial.report.summary import Effect, Summary

_MOST_FLEET_METRICS, _MOST_NODE_SAMPLES = 3_000, 30_000
_BASE_UNITS = {
    "s": "seconds",
    "B": "bytes",
    "B/s": "bytes_per_second",
    "FLOP/s": "flops",
    "OP/s": "operations_per_second",
    "IOPS": "iops",
}
_HELP = {
    "info": "The version of Seatrial that wrote this file.",
    "verdict": "1 for the campaign's verdict, and 0 for the others.",
    "started_timestamp_seconds": "When the first result that counts was started.",
    "finished_timestamp_seconds": "When the last result that counts was finished.",
    "cases": "The number of cases with each status.",
    "nodes": "The number of nodes in each state.",
    "node_state": "1 for each node, with its state.",
    "findings": "The number of findings with each effect on the verdict.",
    "finding": "1 for each finding that is not waived.",
    "criterion": "1 for each criterion's status, and 0 for the others.",
    "caveats": "The number of caveats of each kind.",
    "metrics_left_out": "The number of metrics for which this file has no room.",
    "fleet": "A metric's median, minimum and maximum over all parts.",
    "node": "A metric's value on the worst part of a node.",
}


@dataclass
class _File:
    common: str  # the labels of every sample
    # By name and then by labels, so that a name's samples stand together and none comes twice.
    samples: dict[tuple[str, str], dict[str, float]] = field(default_factory=dict)

    def add(self, name: str, value: float, labels: str = "", suffix: str = "") -> None:
        self.samples.setdefault((name, suffix), {})[labels] = value

    def text(self) -> str:
        lines = []
        for (short, suffix), samples in self.samples.items():
            name = f"seatrial_{short}{suffix}"
            lines += [f"# HELP {name} {_HELP[short]}", f"# TYPE {name} gauge"]
            lines += [f"{name}{{{self.common}{x}}} {_number(y)}" for x, y in samples.items()]
        return "\n".join(lines) + "\n"


def _labels(**labels: object) -> str:
    """Each starts with a comma. To Prometheus, an empty label is the same as none."""
    return "".join(f',{name}="{_escaped(str(x))}"' for name, x in labels.items() if x != "")


def _escaped(text: str) -> str:
    valid = text.encode(errors="backslashreplace").decode()
    return valid.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


def _number(value: float) -> str:
    return f"{value:.12g}" if math.isfinite(value) else f"{value:+}".replace("inf", "Inf")


def prometheus(verdict: Verdict, summary: Summary) -> str:
    results = verdict.results
    file = _File(_labels(campaign=results.plan.campaign, scale=results.plan.scale)[1:])
    file.add("info", 1, _labels(version=__version__))
    for ruling in get_args(Ruling):
        file.add("verdict", ruling == summary.decision, _labels(verdict=ruling))
    for name, time in zip(("started", "finished"), measured_between(results) or (), strict=False):
        file.add(f"{name}_timestamp_seconds", int(time.timestamp()))
    cases = Counter(x.status for x in results.cases if x.is_missing or not x.prepares)
    for status in get_args(layout.Status):
        file.add("cases", cases[status], _labels(status=status))
    for state, count in summary.counts.items():
        file.add("nodes", count, _labels(state=state))
    for node, state in summary.nodes.items():
        file.add("node_state", 1, _labels(node=node, state=state))
    _add_findings(file, verdict)
    for number, judgement in enumerate(verdict.judgements, start=1):
        own = _labels(number=number, criterion=judgement.criterion.name or judgement.criterion.rule)
        for outcome in get_args(Status):
            file.add("criterion", outcome == judgement.status, own + _labels(status=outcome))
    for kind in ("waiver", "repair", "warning", "note"):
        file.add("caveats", sum(x.kind == kind for x in summary.caveats), _labels(kind=kind))
    _add_measurements(file, results)
    return file.text()


def _add_findings(file: _File, verdict: Verdict) -> None:
    counts = Counter[str](waived=len(verdict.waived))
    for x in verdict.findings:
        counts[own := effect_of(verdict, x)] += 1
        labels = _labels(id=x.id, node=x.node, part=x.part, kind=x.kind, remedy=x.remedy)
        file.add("finding", 1, labels + _labels(effect=own))
    for effect in (*get_args(Effect), "waived"):
        file.add("findings", counts[effect], _labels(effect=effect))


@cache
def _in_base_unit(unit: str) -> tuple[str, float, str]:
    """The end of the metric's name, the factor for its values, and a label for any other unit."""
    for base, name in _BASE_UNITS.items():
        with suppress(ValueError):
            return f"_{name}", convert(f"1 {unit}", base), ""
    return ("_ratio", 0.01, "") if unit == "%" else ("_value", 1, _labels(unit=unit))


def _identity(series: Series) -> tuple[str, str]:
    """The end of its name, and its labels."""
    suffix, _, unit = _in_base_unit(series.unit)
    conditions = "; ".join(f"{key}={value}" for key, value in series.conditions.items())
    return suffix, unit + _labels(
        family=f"{series.suite}/{series.family}",
        benchmark=series.benchmark,
        metric=series.metric,
        better=series.better,
        conditions=conditions,
    )


def _add_measurements(file: _File, results: CampaignResults) -> None:
    """The main metrics come first, so that they are the last to be left out."""
    listed = results_to_follow(results)
    main = main_metrics(
        listed,
        lambda x: Candidate(
            (x.suite, x.family, x.conditions.get("device")), x.unit, x.sign, x.median
        ),
    )
    metrics = list(grouped(dict.fromkeys([*main, *listed]), _identity).items())
    room, without_nodes = _MOST_NODE_SAMPLES, 0
    for (suffix, labels), alike in metrics[:_MOST_FLEET_METRICS]:
        with np.errstate(over="ignore"):
            values = np.concatenate([x.values * _in_base_unit(x.unit)[1] for x in alike])
        for name, statistic in (("median", np.median), ("min", np.min), ("max", np.max)):
            file.add("fleet", float(statistic(values)), labels + _labels(statistic=name), suffix)
        if room < len(results.plan.fingerprints):
            without_nodes += any(blamed_node(x.locations[0]) for x in alike)
            continue
        nodes = [blamed_node(location) for x in alike for location in x.locations]
        best_first = np.argsort(-alike[0].sign * values).tolist()
        worst = {nodes[index]: index for index in best_first if nodes[index]}
        for node, index in sorted(worst.items()):
            file.add("node", values[index], labels + _labels(node=node), suffix)
        room -= len(worst)
    left_out = len(metrics[_MOST_FLEET_METRICS:])
    file.add("metrics_left_out", left_out, _labels(level="fleet"))
    file.add("metrics_left_out", left_out + without_nodes, _labels(level="node"))
