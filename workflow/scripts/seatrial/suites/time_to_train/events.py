"""The events in an MLPerf log: one a line, as JSON after `:::MLLOG`, amid any other output."""

import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from seatrial.core.config.settings import problems
from seatrial.core.config.units import GIB, MIB, format_bytes
from seatrial.core.config.user_files import BoundedJson, TooDeepError
from seatrial.core.errors import SeatrialError

MARK = ":::MLLOG"
_MARK_IN_UTF16 = "\0".join(MARK)
_MAX_BYTES = GIB
# Ranks' lines interleave. In published logs, that puts an event at most 1 ms out of order.
_MOST_OUT_OF_ORDER_MS = 1000


class NoWholeRunError(SeatrialError):
    """A log that is cut short or garbled, as a crash leaves it. In a set, it is a failed run."""


class NoEventError(NoWholeRunError):
    """A file that may be no log at all."""


class Event(BaseModel):
    key: str
    time_ms: float = Field(allow_inf_nan=False)
    value: Any = None
    metadata: Any = None
    line: int = 0

    def about(self, key: str) -> Any:
        return self.metadata.get(key) if isinstance(self.metadata, dict) else None


def lines_of(path: Path) -> Iterator[str]:
    if not stat.S_ISREG((status := path.stat()).st_mode):
        raise SeatrialError(f"{path} is not a plain file, so it cannot be a log.")
    if status.st_size > _MAX_BYTES:
        limit = format_bytes(_MAX_BYTES, binary=True)
        raise SeatrialError(f"{path} is larger than {limit}, the limit for a log.")
    # A job's other output may be in any encoding.
    with path.open(encoding="utf-8", errors="replace") as file:
        yield from iter(lambda: file.readline(MIB), "")


def events_in(name: str, lines: Iterable[str]) -> Iterator[Event]:
    """Raises SeatrialError if the log's clock steps back while staging or the run is timed."""
    is_timed, latest, seen = False, None, set[tuple[str, str]]()
    for event in _parsed(name, lines):
        is_timed |= event.key in ("staging_start", "run_start")
        # Every rank may log the same fact, each by its own clock, and many seconds out of order.
        fact = event.key, repr((event.value, event.about("epoch_num"), event.about("step_num")))
        if is_timed and fact not in seen:
            if latest and (back_ms := latest.time_ms - event.time_ms) > _MOST_OUT_OF_ORDER_MS:
                raise SeatrialError(
                    f"{name} has a clock that steps back by {back_ms / 1000:,.3f} s, between "
                    f"{latest.key[:40]} in line {latest.line:,} and {event.key[:40]} in line "
                    f"{event.line:,}, so its times cannot be trusted. Synchronize the nodes' "
                    "clocks, and repeat the run."
                )
            latest = event if not latest or event.time_ms > latest.time_ms else latest
        seen.add(fact)
        is_timed &= event.key != "run_stop"
        yield event


def _parsed(name: str, lines: Iterable[str]) -> Iterator[Event]:
    for number, line in enumerate(lines, start=1):
        if _MARK_IN_UTF16 in line:
            raise SeatrialError(f"{name} is UTF-16 text. Save it as UTF-8.")
        if not (texts := [x for x in line.split(MARK)[1:] if x.startswith((" ", "{"))]):
            continue
        for text in texts[:-1]:  # Another rank's line may have cut this one short.
            with suppress(ValueError):
                yield _event(text, number)
        try:
            yield _event(texts[-1], number)
        except ValueError as error:
            unread = f"it is not JSON: {getattr(error, 'msg', error)}"
            why = problems(error)[0] if isinstance(error, ValidationError) else unread
            if len(line) >= MIB:
                why = "it is longer than 1 MiB"
            # A log past our limits may be a good run's, which must not count as failed.
            is_past = len(line) >= MIB or isinstance(error, TooDeepError)
            kind = SeatrialError if is_past else NoWholeRunError
            raise kind(f"{name} has a broken event in line {number:,}: {why}.") from None


def _event(text: str, line: int) -> Event:
    event = Event.model_validate(BoundedJson().raw_decode(text.lstrip())[0])
    event.line = line
    return event
