"""The Python packages that planned cases need and that are not installed, and how to get them."""

import importlib.util
import json
import platform
import re
import shlex
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from seatrial.campaign.suites import benchmark_of
from seatrial.core.document import Record
from seatrial.core.plan import Case

_TORCH = "torch"
_EXTRAS_WITHOUT_TORCH = ("vectordb",)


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
    lacks_torch = bool(_TORCH in needing or extras.difference(_EXTRAS_WITHOUT_TORCH))
    build = ("cuda" if has_gpus else "cpu") if lacks_torch and _is_absent(_TORCH) else ""
    return Missing(
        modules={module: list(users) for module, users in needing.items()},
        command=_command(source, sorted(extras), build) if extras or build else "",
    )


def _is_absent(module: str) -> bool:
    try:
        return not importlib.util.find_spec(module)
    except ImportError:  # of the package above a dotted name
        return True


class _Chosen(NamedTuple):
    """What `make setup`, or a bundle's install.py, has recorded in this environment."""

    torch: str = ""
    extras: Sequence[str] = ()
    is_offline: bool = False


def _chosen() -> _Chosen:
    for name in ("choice.json", "seatrial-bundle.json"):
        with suppress(OSError, ValueError, KeyError):
            stored = json.loads(Path(sys.prefix, name).read_bytes())
            default = [] if stored["torch"] == "none" else ["dev"]
            extras = default if stored["extras"] is None else stored["extras"]
            return _Chosen(stored["torch"], extras, stored.get("bundle") != "")
    return _Chosen()


def _command(source: Path, extras: list[str], torch_build: str) -> str:
    """It never asks an index for Seatrial by name, as that name may be anyone's there."""
    pip, chosen = [sys.executable, "-m", "pip", "install"], _chosen()
    every = ",".join(sorted({*chosen.extras, *extras}))  # make removes those that are left out.
    if chosen.is_offline:
        python = ".".join(platform.python_version_tuple()[:2])
        return (
            f"make bundle TORCH={torch_build or chosen.torch} EXTRAS={every} FOR_PYTHON={python} "
            f"FOR_ARCH={platform.machine()}  # where there is a network; then install that bundle"
        )
    if not (source / "pyproject.toml").is_file():
        words = [*pip, *([_TORCH] if torch_build else []), *dict.fromkeys(_requirements(extras))]
    elif Path(sys.prefix).resolve() == (source / ".venv").resolve():
        choices = {"TORCH": torch_build, "EXTRAS": every if extras else ""}
        words = ["make", "-C", str(source), "setup", *(f"{k}={v}" for k, v in choices.items() if v)]
    else:
        target = f"{source}[{','.join(extras)}]" if extras else str(source)
        words = [*pip, "--constraint", str(source / "constraints.txt"), "--editable", target]
    return shlex.join(words)


def _requirements(extras: Collection[str]) -> Iterator[str]:
    """Those of these extras, as the installed package declares them."""
    for line in metadata.requires("seatrial") or ():
        requirement, _, marker = map(str.strip, line.partition(";"))
        if (
            not (extra := re.search(r"""extra == ['"](.+?)['"]""", marker))
            or extra[1] not in extras
        ):
            continue
        if others := re.fullmatch(r"seatrial\[(.*)\]", requirement):
            yield from _requirements(others[1].split(","))
        else:
            yield requirement
