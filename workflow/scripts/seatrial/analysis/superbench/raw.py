"""Raw results: a number for each node and metric, from SuperBench's file or a campaign of ours."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from seatrial.analysis.campaign import CampaignResults, load_results
from seatrial.analysis.noise import Values
from seatrial.analysis.superbench import names
from seatrial.core.config.units import MIB
from seatrial.core.config.user_files import BoundedJson, once_each, read_text
from seatrial.core.errors import SeatrialError
from seatrial.core.groups import grouped

_MOST_BYTES, _MOST_CELLS = 512 * MIB, 50_000_000
_EXACT_DIGITS = 15  # of a double
_RETURN_CODES = {"measured": 0, "not run": 31, "failed": 32, "waiting": 32}
_SUITES = ("node", "commands")
_BETWEEN = re.compile(r"[\s,\[\]]*")


@dataclass
class Raw:
    nodes: list[str]
    columns: dict[str, Values]  # NaN where a node lacks the metric
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def by_benchmark(self) -> dict[str, list[str]]:
        return grouped(self.columns, names.benchmark_of)

    def with_nodes(self, expected: Iterable[str]) -> "Raw":
        """An expected node that is absent lacks every metric."""
        absent = sorted({*expected} - {*self.nodes})
        gaps = np.full(len(absent), np.nan)
        columns = {metric: np.append(x, gaps) for metric, x in self.columns.items()}
        return Raw(self.nodes + absent, columns, self.warnings)

    def row(self, index: int) -> dict[str, float]:
        pairs = ((metric, float(column[index])) for metric, column in self.columns.items())
        return {metric: value for metric, value in pairs if not math.isnan(value)}


def read_raw(path: Path) -> Raw:
    raw = of_campaign(load_results(path).intact()) if path.is_dir() else _of_file(path)
    if not raw.columns:
        raise SeatrialError(f"{path} holds no results of nodes.")
    return raw


def _objects(path: Path, whole: Callable[[str], float]) -> Iterator[tuple[int, Any]]:
    """With their lines. They may also be spread over lines, or stand in an array."""
    text = read_text(path, _MOST_BYTES, "results")
    decoder = BoundedJson(parse_int=whole, object_pairs_hook=once_each)
    start, end, line = 0, 0, 1
    while (between := _BETWEEN.match(text, end)) and between.end() < len(text):
        line, start = line + text.count("\n", start, between.end()), between.end()
        try:
            content, end = decoder.raw_decode(text, start)
        except ValueError as error:
            cause = getattr(error, "msg", error)
            raise SeatrialError(f"{path}, line {line}: this is not valid JSON: {cause}.") from None
        yield line, content


def _of_file(path: Path) -> Raw:
    lines: dict[str, int] = {}
    numbers: dict[str, int] = {}
    rows, others = [], set()
    inexact: list[str] = []

    def whole(text: str) -> float:
        if len(text) > _EXACT_DIGITS and f"{float(text):.0f}" != text:
            inexact.append(text)
        return float(text)

    for line, content in _objects(path, whole):
        if not (isinstance(content, dict) and isinstance(node := content.pop("node", None), str)):
            raise SeatrialError(f'{path}, line {line}: expected an object with a "node" in it.')
        if node in lines:
            raise SeatrialError(f"{path}, line {line}: {node} is on line {lines[node]} already.")
        lines[node] = line
        others |= {k for k, x in content.items() if x is not None and not isinstance(x, float)}
        own = {k: x if isinstance(x, float) else math.nan for k, x in content.items()}
        indexes = [numbers.setdefault(metric, len(numbers)) for metric in own]
        rows.append((np.array(indexes, np.int32), np.array(list(own.values()))))
        if len(numbers) * len(rows) > _MOST_CELLS:
            raise SeatrialError(f"{path} has more than {_MOST_CELLS:,} nodes times metrics.")
    table = np.full((len(numbers), len(rows)), np.nan)
    for index, (where, values) in enumerate(rows):
        table[where, index] = np.where(np.isfinite(values), values, np.nan)
    warnings = [f"{path}: {x} is not a number, and counts as absent." for x in sorted(others)]
    if inexact:
        warnings.append(
            f"{path}: only the first {_EXACT_DIGITS} digits of a whole number such as "
            f"{inexact[0][:40]} are sure to be compared and kept."
        )
    return Raw(list(lines), dict(zip(numbers, table, strict=True)), warnings)


def of_campaign(results: CampaignResults) -> Raw:
    """Of node benchmarks and commands. A group's value counts for each node; the worst is kept."""
    nodes = [*results.plan.fingerprints, *results.plan.excluded]
    rows, columns = {node: index for index, node in enumerate(nodes)}, dict[str, Values]()

    def put(metric: str, where: list[int], values: list[float], sign: int) -> None:
        column = columns.setdefault(metric, np.full(len(nodes), np.nan))
        (np.fmin if sign > 0 else np.fmax).at(column, where, values)

    for series in (x for x in results.series if x.suite in _SUITES):
        own, cells = names.of_parts(series), dict[str, list[tuple[int, float]]]()
        for location, value in zip(series.locations, series.column, strict=True):
            for node in [location.node] if location.node else location.spec.nodes:
                cells.setdefault(own[location.part], []).append((rows[node], value))
        for metric, pairs in cells.items():
            put(metric, [x for x, _ in pairs], [x for _, x in pairs], series.sign)
    for case in results.cases:
        if (spec := case.spec).suite in _SUITES:
            model = f"/pytorch-{spec.settings['model']}" if "model" in spec.settings else ""
            metric = f"{names.key_of(spec.benchmark, spec.family)}{model}/return_code"
            where = [rows[node] for node in spec.nodes]
            put(metric, where, [_RETURN_CODES[case.status]] * len(where), -1)
    smoke = ["These are the results of a smoke run."] if results.plan.scale == "smoke" else []
    return Raw(nodes, columns, smoke)
