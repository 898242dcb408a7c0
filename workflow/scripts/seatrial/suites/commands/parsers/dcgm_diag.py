"""`dcgmi diag` of DCGM 2, 3 and 4: the table, or the JSON of -j. It gives checks only."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from seatrial.core.errors import SeatrialError
from seatrial.core.result import Check
from seatrial.suites.commands.parsers.output import (
    first,
    json_objects,
    known_layout,
    lines_of,
    matches,
    without_colours,
    wrong_result,
)
from seatrial.suites.commands.parsers.parsed import Parsed

_REPORTS = ("DCGM GPU Diagnostic", "DCGM Diagnostic")
_MESSAGE_WIDTH = 45  # the table cuts a message here, even within a word
# DCGM 2 and 3 list these as tests. DCGM 4 puts the name before a message of its test "software".
_SET_UP_TESTS = (
    "Denylist|Blacklist|NVML Library|CUDA Main Library|CUDA Toolkit Librar(?:y|ies)|"
    "Permissions and OS Blocks|Persistence Mode|Environment Variables|Graphics Processes"
)
# The table has no error numbers, so a fault of set-up is known by DCGM's words for it.
_SET_UP = re.compile(
    f"^(?:{_SET_UP_TESTS}):|Persistence mode for GPU|could not be accessed|Cannot open library|"
    "number of devices NVML returns|does not have permissions|Bad parameter|aborted early|"
    "connect to the host engine|internal error during the test|Enforced power limit|"
    "Couldn't allocate at least|bytes on the host|out of memory|busy or unavailable|"
    "memory copy utilization|driver version is insufficient|system not yet initialized|"
    "Ensure that the FabricManager is running"
)
# From level 3 on, DCGM lists these even where it is not set up to run the program behind each.
_OTHER_PROGRAMS = ("nccl_tests", "nvbandwidth")


@dataclass
class _Message:
    part: str  # empty if DCGM does not say whose it is
    text: str


@dataclass
class _Test:
    name: str
    statuses: list[tuple[str, str]] = field(default_factory=list)  # part, status
    messages: list[_Message] = field(default_factory=list)

    def has(self, *statuses: str) -> bool:
        return any(status in statuses for _, status in self.statuses)

    def failed(self) -> bool:
        # Under a test that warns, DCGM 4 prints "Fail" for each GPU that caused the warning.
        return self.has("Fail") and ("", "Warn") not in self.statuses

    def describe(self, *statuses: str) -> str:
        parts = [part for part, status in self.statuses if part and status in statuses]
        where = f" on {', '.join(parts)}" if parts else ""
        said = " ".join(dict.fromkeys(" ".join(m.text.split()) for m in self.messages))
        return f"{self.name}{where}: {said[:400]}" if said else f"{self.name}{where}"


@known_layout("dcgmi diag")
def parse(text: str) -> Parsed:
    lines = lines_of(text)
    documents = json_objects(lines, *_REPORTS, "iterations")
    runs = [run for document in documents for run in document.get("iterations", [document]) if run]
    reports = [run[key] for run in runs for key in _REPORTS if key in run]
    tests = [test for report in reports for test in _json_tests(report)] or _table_tests(text)
    _raise_if_failed(tests)
    errors = [report["runtime_error"] for report in reports if "runtime_error" in report]
    errors += [d["Warning"] for d in documents if d.get("Overall Result") == "Fail"]
    if error := errors[0] if errors else first(r"^Error: |^Aborting the iterative", lines):
        message = f"DCGM could not run its diagnostic: {error.strip()[:300]}"
        if "unable to connect to host engine" in text.lower():
            message += ". Start nv-hostengine on the node: systemctl start nvidia-dcgm"
        raise SeatrialError(message)
    if not tests or not (documents or _tables_are_complete(lines)):
        raise SeatrialError("The output holds no complete table or JSON of `dcgmi diag`.")
    unused = _unused_programs(tests)
    tests = [test for test in tests if test not in unused]
    if skipped := [test for test in tests if test.has("Skip", "Not Run")]:
        raise SeatrialError(
            f"DCGM skipped {'; '.join(test.describe('Skip', 'Not Run') for test in skipped)}. "
            "A skipped test is no pass: enable it, or name the tests that apply."
        )
    for test in tests:
        if not test.statuses or any(s not in ("Pass", "Warn", "Fail") for _, s in test.statuses):
            raise ValueError(f"the status of {test.name}")
    warned = [test for test in tests if test.has("Warn") or test.messages]
    passed = dict.fromkeys(test.name for test in tests if not test.has("Warn"))
    warnings = [f"DCGM warns in {test.describe('Warn', 'Fail')}" for test in warned]
    warnings += [f"DCGM skipped its {test.name} test, so that has not passed." for test in unused]
    return Parsed(
        checks=tuple(Check(name=f"DCGM {name}", evidence="passed") for name in passed),
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _unused_programs(tests: list[_Test]) -> list[_Test]:
    """Those that level 3 or 4 brought along, and that ran on no GPU."""
    if not any(test.name == "diagnostic" for test in tests):
        return []
    others = (test for test in tests if test.name in _OTHER_PROGRAMS)
    return [test for test in others if {status for _, status in test.statuses} == {"Skip"}]


def _raise_if_failed(tests: list[_Test]) -> None:
    failed = [test for test in tests if test.failed()]
    if faults := [test for test in failed if not _is_set_up(test)]:
        parts = {part for test in faults for part in _blamed(test)}
        raise wrong_result(
            f"DCGM's diagnostic failed in {'; '.join(test.describe('Fail') for test in faults)}",
            parts.pop() if len(parts) == 1 else "",
        )
    if failed:
        raise SeatrialError(
            "DCGM's diagnostic failed because of the node's set-up, in "
            + "; ".join(test.describe("Fail") for test in failed)
        )


def _is_set_up(test: _Test) -> bool:
    if re.fullmatch(_SET_UP_TESTS, test.name):
        return True
    return bool(test.messages) and all(_SET_UP.search(m.text) for m in test.messages)


def _blamed(test: _Test) -> set[str]:
    """DCGM may fail every GPU for the fault of one, which its message then names."""
    failed = {part for part, status in test.statuses if part and status == "Fail"}
    named = set()
    for message in test.messages:
        if not _SET_UP.search(message.text):
            gpus = {f"gpu{gpu}" for gpu in re.findall(r"GPU (\d+)", message.text)}
            named |= {message.part} if message.part else gpus
    return (failed & named) or failed or named or {""}


def _json_tests(report: dict[str, Any]) -> Iterator[_Test]:
    for category in report.get("test_categories", ()):
        for entry in category.get("tests", ()):
            test = _Test(entry["name"])
            for result in filter(None, [*entry.get("results", ()), entry.get("test_summary")]):
                part = _json_part(result)
                test.statuses.append((part, result["status"]))
                test.messages += [_Message(part, text) for text in _strings(result.get("warnings"))]
            yield test


def _json_part(result: dict[str, Any]) -> str:
    index = str(result.get("entity_id", result.get("gpu_id", result.get("gpu_ids"))))
    group = result.get("entity_group", "GPU").lower()
    return f"{group}{index}" if re.fullmatch(r"\d{1,3}", index) else ""


def _strings(warnings: object) -> list[str]:
    """By version, `warnings` is a text, a list of texts, or a list of objects with a text each."""
    if isinstance(warnings, dict):
        return _strings(warnings.get("warning", warnings.get("warnings")))
    if isinstance(warnings, list):
        return [text for warning in warnings for text in _strings(warning)]
    return [warnings] if isinstance(warnings, str) else []


def _table_tests(text: str) -> list[_Test]:
    tests: list[_Test] = []
    in_tests, message = False, _Message("", "")
    for line in without_colours(text).splitlines():
        if section := re.search(r"[|+]-----  (\w+)  -|\+={27}\+", line):
            in_tests = section[1] not in (None, "Metadata")
        cells = line.split("|")
        if (
            not in_tests
            or len(cells) < 4
            or (cells[1] + cells[2]).split() == ["Diagnostic", "Result"]
        ):
            continue
        name, result = cells[1].strip(), cells[2].strip()
        piece = cells[2][1 : 1 + _MESSAGE_WIDTH]
        if kind := re.fullmatch(r"(Warning|Error|Info)(?:: (\w+))?", name):
            message = _Message((kind[2] or "").lower(), piece)
            if kind[1] != "Info":
                tests[-1].messages.append(message)
        elif name:
            tests.append(_Test(name, _statuses(result)))
        elif statuses := _statuses(result):
            tests[-1].statuses += statuses
        elif len(message.text) < 2000:
            message.text += piece
    return tests


def _statuses(result: str) -> list[tuple[str, str]]:
    if one := re.fullmatch(r"([A-Za-z_]+\d+): (Pass|Fail|Warn|Skip|Not Run)", result):
        return [(one[1].lower(), one[2])]
    if some := re.fullmatch(r"(Pass|Fail|Warn|Skip|Not Run)(?: - All| - GPUs?: (.*))?", result):
        parts = [f"gpu{gpu}" for gpu in re.findall(r"\d+", some[2] or "")]
        return [(part, some[1]) for part in parts or [""]]
    return []


def _tables_are_complete(lines: list[str]) -> bool:
    if first(r"^Running iteration ", lines) and not first(r"^Passed all \d+ runs", lines):
        return False
    return len(matches(r"\+-+\+-+\+$", lines)) == 2 * len(matches(r"\+=+\+=+\+$", lines))
