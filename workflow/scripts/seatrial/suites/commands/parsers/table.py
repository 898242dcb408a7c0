"""The parsers, by the name that a command's `parser:` gives."""

from collections.abc import Callable
from dataclasses import dataclass

from seatrial.core.metrics import Metric
from seatrial.suites.commands.parsers import dcgm_diag, hpl, ior, mdtest, nccl_tests, nvbandwidth
from seatrial.suites.commands.parsers.parsed import Parsed


@dataclass(frozen=True)
class Parser:
    parse: Callable[[str], Parsed]
    metrics: tuple[Metric, ...] = ()  # all that it can give
    shared_storage: bool = False  # the program loads a file system that other nodes share


PARSERS: dict[str, Parser] = {
    "hpl": Parser(hpl.parse, hpl.METRICS),
    "ior": Parser(ior.parse, ior.METRICS, shared_storage=True),
    "mdtest": Parser(mdtest.parse, mdtest.METRICS, shared_storage=True),
    "nccl-tests": Parser(nccl_tests.parse, nccl_tests.METRICS),
    "nvbandwidth": Parser(nvbandwidth.parse, nvbandwidth.METRICS),
    "dcgm-diag": Parser(dcgm_diag.parse),
}
