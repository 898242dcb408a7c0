"""The metrics that a command can give: its figures, and those of its parser."""

from collections.abc import Iterator

from seatrial.core.metrics import Metric
from seatrial.core.spec import Spec
from seatrial.suites.commands.parsers.table import PARSERS
from seatrial.suites.commands.specs import CommandRun


def metrics_of(spec: Spec) -> Iterator[Metric]:
    command = spec.settings_as(CommandRun)
    yield from (Metric(x.metric, x.unit, x.better) for x in command.figures)
    if command.parser:
        yield from PARSERS[command.parser].metrics
