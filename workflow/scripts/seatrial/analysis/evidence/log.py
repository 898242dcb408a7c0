"""The end of one attempt's output. All attempts at a case append to the same log."""

import os
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from seatrial.analysis.evidence.redaction import for_specs
from seatrial.core.attempts import read_attempts
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.running import RUNNING
from seatrial.core.files_within import open_within
from seatrial.core.plan import LOG
from seatrial.core.spec import Spec

_HEADING = re.compile(rb"# (\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) UTC: [^\n]*\n?")
# A site's program starts with its command line, which has no time.
_COMMAND = re.compile(rb"^# [^\n]* seatrial\.suites\.commands\.start [^\n]*\n?", re.MULTILINE)
_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)?|[ -/]*[0-~])")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
_WINDOW_BYTES = 64 * 1024
_SEARCHED_BYTES = 4 * 2**20  # for an attempt whose output need not be the log's end
MOST_LINES = 40
_MIXED = "The log does not show which of its lines this attempt printed."


class LogEnd(NamedTuple):
    text: str
    why_empty: str = ""
    is_cut: bool = False  # whether the attempt printed more before this

    def shortened(self, most_characters: int) -> "LogEnd":
        if len(self.text) <= most_characters:
            return self
        if not most_characters:
            return LogEnd("", "The page has no room for the log.", is_cut=True)
        end = self.text[len(self.text) - most_characters :]
        return LogEnd(end.partition("\n")[2] or end, is_cut=True)


class Logs:
    """A thousand findings may be of one attempt at a case on a thousand nodes."""

    def __init__(self, campaign_dir: Path) -> None:
        self._campaign_dir = campaign_dir
        self._ends: dict[tuple[str, datetime, int], LogEnd] = {}

    def end(
        self, folder: str, started: datetime, specs: Iterable[Spec], most_lines: int = MOST_LINES
    ) -> LogEnd:
        """Without secrets, such as those in the variables and arguments of `specs`."""
        if end := self._ends.get(key := (folder, started, most_lines)):
            return end
        end = log_end(self._campaign_dir, folder, started, most_lines)
        end = end._replace(text=for_specs(specs).text(end.text)) if end.text else end
        self._ends[key] = end
        return end


def log_end(
    campaign_dir: Path, folder: str, started: datetime, most_lines: int = MOST_LINES
) -> LogEnd:
    """`folder` is that of a case or of a later reading, and `started` names the attempt."""
    try:
        attempts = read_attempts(campaign_dir / folder)
        # The driver records a case that never started with no duration.
        starts = [x.started for x in attempts if x.finished != x.started]
        if started not in starts and any(x.started == started for x in attempts):
            return LogEnd("", "The case was not started, so it has no log.")
        if (campaign_dir / folder / RUNNING).exists():
            starts.append(datetime.max.replace(tzinfo=UTC))
        # An attempt may fail before it writes its heading. The log's end is then another's.
        is_doubtful = any(
            x.started == started and x.status == "failed" and not x.defect for x in attempts[1:]
        )
        is_last = starts[-1:] in ([], [started]) and not is_doubtful
        with open_within(campaign_dir, f"{folder}/{LOG}") as file:
            has_marks = file.read(2) == b"# "
            size_bytes = file.seek(0, os.SEEK_END)
            window_bytes = _WINDOW_BYTES if is_last else _SEARCHED_BYTES
            skipped = file.seek(max(size_bytes - window_bytes, 0))
            content = file.read(window_bytes)
    except FileNotFoundError:
        return LogEnd("", "The results hold no log of this case.")
    except (OSError, SeatrialError):
        return LogEnd("", "The log could not be read.")
    is_marked_earlier = skipped > 0 and has_marks and not is_doubtful
    own = _output_of(started, starts or [started], content, is_marked_earlier=is_marked_earlier)
    if own is None:
        return LogEnd("", _MIXED)
    is_cut = len(own) > _WINDOW_BYTES or bool(skipped and content.startswith(own))
    lines = own[-_WINDOW_BYTES:].strip(b"\r\n").rsplit(b"\n", most_lines)
    if is_cut := is_cut or len(lines) > most_lines:
        lines = lines[1:] or lines  # The first holds the rest, or lacks its start.
    if not (text := printable(b"\n".join(lines))).strip():
        return LogEnd("", "This attempt printed nothing.")
    return LogEnd(text, is_cut=is_cut)


def _output_of(
    started: datetime, starts: Sequence[datetime], content: bytes, *, is_marked_earlier: bool
) -> bytes | None:
    """None if the attempt's lines cannot be told from the others'.

    `is_marked_earlier` says that the last attempt's heading comes before this content.
    """
    before, *rest = _HEADING.split(content)
    stamps, outputs = rest[::2], rest[1::2]
    if (stamp := _stamp(started)) in stamps:
        in_that_second = [x for x in starts if _stamp(x) == stamp]
        own = [output for each, output in zip(stamps, outputs, strict=True) if each == stamp]
        if len(own) == len(in_that_second) and started in in_that_second:
            return _without_commands(own[in_that_second.index(started)])
        return _without_commands(own[0]) if len(own) == 1 and not in_that_second[1:] else None
    if started not in starts:
        return None
    # What comes before the first heading is of the attempts before the one that it names.
    unmarked = [x for x in starts if not stamps or _stamp(x) < stamps[0]]
    if started not in unmarked:
        return None
    _, *runs = _COMMAND.split(before)
    if len(runs) == len(unmarked):
        return runs[unmarked.index(started)]
    if not unmarked[1:] or (is_marked_earlier and not runs and started == unmarked[-1]):
        return _without_commands(before)
    return None


def _without_commands(output: bytes) -> bytes:
    return _COMMAND.sub(b"", output) if b".commands.start " in output else output


def _stamp(moment: datetime) -> bytes:
    return f"{moment:%Y-%m-%d %H:%M:%S}".encode()


def printable(output: bytes) -> str:
    """As a terminal would leave it: without colours, and with a progress bar's last state."""
    text = _ESCAPES.sub("", output.decode(errors="replace"))
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return _UNPRINTABLE.sub("\ufffd", "\n".join(lines))
