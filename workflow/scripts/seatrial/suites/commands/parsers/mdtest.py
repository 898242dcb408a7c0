"""mdtest 1.9 to 4: the summary of rates. It has no JSON."""

import re
from collections.abc import Iterator

from seatrial.core.errors import SeatrialError
from seatrial.core.metrics import Metric
from seatrial.core.result import Check, Conditions, Measurement
from seatrial.suites.commands.parsers.output import (
    first,
    known_layout,
    lines_of,
    matches,
    merge_repeats,
    require_one_run,
    wrong_result,
)
from seatrial.suites.commands.parsers.parsed import Parsed

METRICS = tuple(
    Metric(f"{kind}_{phase}_rate", "OP/s", "higher")
    for kind, phases in (
        ("directory", ("creation", "stat", "read", "rename", "removal")),
        ("file", ("creation", "stat", "read", "rename", "removal")),
        ("tree", ("creation", "removal")),
    )
    for phase in phases
)
_STEP = re.compile(r"(\d+) tasks, (\d+) (?:file|director)")
_ROW = re.compile(r"(Directory|File|Tree) (creation|stat|read|rename|removal) ?:? (.*)")
# mdtest 4 only warns of an operation that failed, and counts it in the rate.
_ERROR = (
    r"^WARNING: unable to (?:\w+ file|verify write|\w+ directory .*/dir\.)|^WARNING: .*unlink\(\)"
    r"|^ior ERROR|^ERROR: .*\.c:\d+\)|: FAILED in "
)


@known_layout("mdtest")
def parse(text: str) -> Parsed:
    lines = lines_of(text)
    # A file that cannot be read is counted as a verification error, though no data was compared.
    unread = len(matches(r"WARNING: unable to read file", lines))
    for wrong in matches(r"ERROR: verifying the data (?:on read \((\d+) errors\))?", lines):
        if int(wrong[1] or 1) > unread:
            raise wrong_result(f"mdtest read back other data than it wrote: {wrong.string[:300]}")
    if error := first(_ERROR, lines):
        raise SeatrialError(f"An operation of mdtest failed: {error}")
    launches = matches(r"mdtest-\S+ was launched with (\d+) total task", lines)
    require_one_run("mdtest", len(launches))
    if not launches or not first(r"^-- finished at ", lines):
        raise SeatrialError(
            "The output is not that of a whole run of mdtest, from start to finish."
        )
    if first(r"^Command line used: .*DUMMY", lines):
        raise SeatrialError("mdtest touched no file system: the API is DUMMY.")
    measurements = merge_repeats(_measurements(lines))
    if not measurements:
        raise SeatrialError("mdtest printed no rate. Give it work with -n, and leave out -Z.")
    return Parsed(
        measurements,
        (Check(name="mdtest finished", evidence="it reported no failed operation or wrong data"),),
        tuple(_warnings(measurements, lines)),
        int(launches[0][1]),
    )


def _measurements(lines: list[str]) -> Iterator[Measurement]:
    conditions: Conditions = {}
    in_rates = False
    for line in lines:
        if step := _STEP.match(line):
            conditions = {"tasks": int(step[1]), "items": int(step[2])}
        elif line.startswith("SUMMARY"):
            in_rates = line.startswith(("SUMMARY rate", "SUMMARY:"))
        elif in_rates and (row := _ROW.match(line)):
            values = [float(value) for value in row[3].split()]
            if len(values) not in (4, 7):  # --showRankStatistics puts three more in front
                raise ValueError(line)
            if mean := values[-2]:  # a phase that was not asked for has a rate of 0
                yield Measurement(
                    metric=f"{row[1].lower()}_{row[2]}_rate",
                    value=mean,
                    unit="OP/s",
                    better="higher",
                    # The tree may be a single folder, which one task makes.
                    role="context" if row[1] == "Tree" else "result",
                    conditions=conditions,
                )


def _warnings(measurements: tuple[Measurement, ...], lines: list[str]) -> Iterator[str]:
    results = [m for m in measurements if m.role == "result"]
    if results and max(float(m.conditions["items"]) / m.value for m in results) < 1:
        yield "Every phase of mdtest took under 1 s, so caches may set its rates. Raise -n."
    if first(r"stonewall hit", lines):
        yield "mdtest stopped creating at its deadline (-W), so it may have used fewer items."
