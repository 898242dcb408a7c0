"""The report of 1,024 nodes: the time and memory to write it, its size, and the time to open it."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.fleet import write_fleet
from benchmarks.steps import SEATRIAL, Bench, output
from benchmarks.table import LimitRow
from seatrial.core.config.acceptance import Acceptance, Criterion
from seatrial.core.config.units import KIB
from seatrial.core.plan import PLAN, REPORT, Plan

_NODES, _RACK_SIZE = 1024, 32
# Every figure is near 700 TFLOP/s, so all of them miss the second floor.
_FLOORS = {"a slow GPU in 32 nodes": "650 TFLOP/s", "findings on every node": "750 TFLOP/s"}
# A process inherits its parent's peak, so it needs a small parent.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_IS_DRAWN = "!document.querySelector('.heat-map[aria-busy], .lookup form[hidden]')"
_NEXT_FRAME = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def peak_bytes(*command: object) -> int:
    """Runs it, and gives the peak memory of its largest process."""
    return int(output(sys.executable, "-S", "-c", _PEAK, *command)) * KIB


def _criteria(floor: str) -> Acceptance:
    listed = (
        {"name": "Contract 1", "metric": "rate*", "at_least": floor},
        {"name": "Contract 2", "against": "fleet", "within": "15%"},
    )
    return Acceptance(criteria=tuple(map(Criterion.model_validate, listed)))


def write_typical_fleet(folder: Path, nodes: int) -> None:
    """One node in 32 has a slow GPU."""
    slow = {(f"gpu{number:04}", "gpu3"): 0.9 for number in range(7, nodes, 32)}
    acceptance = _criteria(next(iter(_FLOORS.values())))
    write_fleet(folder, nodes, slow=slow, acceptance=acceptance, rack_size=_RACK_SIZE)
    os.sync()


def _browser_times_s(report: Path) -> tuple[float, float]:
    """Until the page has drawn every heat map, and then until it shows a node's figures."""
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        sys.exit("Install Chromium to time the report in a browser.")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=path).new_page(offline=True)
        start = time.perf_counter()
        page.goto(report.as_uri())
        page.wait_for_function(_IS_DRAWN)
        page.evaluate(_NEXT_FRAME)
        opened = time.perf_counter()
        page.evaluate("location.hash = 'node=gpu0999'")
        page.wait_for_function("document.querySelector('#lookup-figures')")
        page.evaluate(_NEXT_FRAME)
        return opened - start, time.perf_counter() - opened


def rows(bench: Bench) -> Iterator[LimitRow]:
    write_typical_fleet(folder := bench.scratch / "fleet", _NODES)
    for name, floor in _FLOORS.items():
        plan = Plan.load(folder / PLAN).model_copy(update={"acceptance": _criteria(floor)})
        (folder / PLAN).write_text(plan.text())
        times_s, peaks = [], []
        for _ in range(bench.rounds):
            start = time.perf_counter()
            peaks.append(peak_bytes(*SEATRIAL, "report", folder))
            times_s.append(time.perf_counter() - start)
        in_browser = [_browser_times_s(folder / REPORT) for _ in range(bench.rounds)]
        opening_s, lookup_s = zip(*in_browser, strict=True)
        work = f"Report of {_NODES:,} nodes, {name}"
        yield LimitRow(f"{work}: time", "s", 30, times_s)
        yield LimitRow(f"{work}: peak memory", "B", 2e9, peaks)
        yield LimitRow(f"{work}: the page", "B", 15e6, [(folder / REPORT).stat().st_size])
        yield LimitRow(f"{work}: opening it", "s", 3, opening_s)
        yield LimitRow(f"{work}: looking a node up", "s", 1, lookup_s)
