"""The Python packages that planned cases need and that are not installed, and how to get them."""

import importlib.util
from collections.abc import Iterable
from pathlib import Path

from seatrial.campaign.suites import benchmark_of
from seatrial.core.document import Record
from seatrial.core.plan import Case
from seatrial.core.system.install_command import install_command, needs_torch

_TORCH = "torch"


class Missing(Record):
    modules: dict[str, list[str]]  # the benchmarks that need each
    command: str  # that installs torch and Seatrial's extras, but no plugin's modules


def missing(cases: Iterable[Case], source: Path, *, has_gpus: bool) -> Missing:
    """`source` holds the workflow: it is the checkout, or a folder in an installed wheel."""
    needing: dict[str, dict[str, None]] = {}
    extras: set[str] = set()
    for spec in {(case.spec.suite, case.spec.family): case.spec for case in cases}.values():
        benchmark = benchmark_of(spec)
        modules = dict.fromkeys(benchmark.requires, "")
        modules |= benchmark.imports(spec) if benchmark.imports else {}
        for module in filter(_is_absent, modules):
            needing.setdefault(module, {})[spec.benchmark] = None
            extras.add(modules[module])
    extras.discard("")
    lacks_torch = _TORCH in needing or needs_torch(extras)
    build = ("cuda" if has_gpus else "cpu") if lacks_torch and _is_absent(_TORCH) else ""
    return Missing(
        modules={module: list(users) for module, users in needing.items()},
        command=install_command(extras, build, source) if extras or build else "",
    )


def _is_absent(module: str) -> bool:
    try:
        return not importlib.util.find_spec(module)
    except ImportError:  # of the package above a dotted name
        return True
