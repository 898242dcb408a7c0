"""mlpstorage's log levels and exit codes. Results go to stdout, and the rest to stderr."""

import logging
import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path

from seatrial.core.errors import SeatrialError, explain

LEVELS = {
    "critical": 50,
    "fatal": 50,
    "error": 40,
    "result": 35,
    "warning": 30,
    "warn": 30,
    "status": 25,
    "info": 20,
    "verbose": 19,
    "verboser": 18,
    "verbosest": 17,
    "debug": 10,
    "ridiculous": 7,
    "ludicrous": 5,
    "plaid": 3,
    "notset": 0,
}
RESULT, STATUS, VERBOSE = LEVELS["result"], LEVELS["status"], LEVELS["verbose"]
log = logging.Logger("seatrial storage")


class Exit(IntEnum):
    AGAINST_THE_RULES = 1
    BAD_ARGUMENTS = 2
    NO_RESULTS = 3
    FAILURE = 6


class CommandError(SeatrialError):
    def __init__(self, message: str, code: Exit = Exit.BAD_ARGUMENTS) -> None:
        super().__init__(message)
        self.code = code


def level_of(options: Namespace) -> int:
    level = LEVELS[options.stream_log_level]
    if options.debug:
        return min(level, logging.DEBUG)
    return min(level, VERBOSE) if options.verbose else level


class _Coloured(logging.Formatter):
    """Only the label before the colon, so that the message can still be searched for."""

    def format(self, record: logging.LogRecord) -> str:
        code = {logging.WARNING: 33, logging.ERROR: 31}.get(record.levelno)
        text = super().format(record)
        return re.sub(r"^[\w ]+:", rf"\033[{code}m\g<0>\033[0m", text) if code else text


def log_to_terminal(level: int, color: str = "never") -> None:
    results, others = logging.StreamHandler(sys.stdout), logging.StreamHandler(sys.stderr)
    is_plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    if color == "always" or (color == "auto" and sys.stderr.isatty() and not is_plain):
        others.setFormatter(_Coloured())
    results.addFilter(lambda record: level <= record.levelno == RESULT)
    # Whatever the level, a failure says why.
    others.addFilter(lambda record: min(level, logging.ERROR) <= record.levelno != RESULT)
    log.handlers = [results, others]


@contextmanager
def also_to_files(stem: Path) -> Iterator[None]:
    out, errors = (
        logging.FileHandler(f"{stem}.{x}.log", "a", "utf-8") for x in ("stdout", "stderr")
    )
    complaints = (logging.WARNING, logging.ERROR)
    out.addFilter(lambda record: record.levelno not in complaints)
    errors.addFilter(lambda record: record.levelno in complaints)
    log.handlers += [out, errors]
    try:
        yield
    except (SeatrialError, OSError) as error:
        errors.handle(logging.makeLogRecord({"msg": explain(error), "levelno": logging.ERROR}))
        raise
    finally:
        for handler in (out, errors):
            log.removeHandler(handler)
            handler.close()
