"""`--strict`, with which a run exits with its verdict's code."""

import argparse
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from seatrial.core.errors import SeatrialError, explain

VERDICT_CODES = {"accept": 0, "reject": 1, "incomplete": 2}
NO_VERDICT, INTERRUPTED = 3, 130


def add_strict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--strict",
        action="store_true",
        help="exit 0 on accept, 1 on reject, 2 on incomplete, and 3 on an error",
    )


@contextmanager
def errors_apart_from_verdicts(words: list[str]) -> Iterator[None]:
    """Under `--strict`, not even a mistyped flag may exit with 1 or 2."""
    own = words[: words.index("--")] if "--" in words else words
    flags = (word.partition("=")[0] for word in own)
    if not any(len(x) > 2 and "--strict".startswith(x) for x in flags):  # argparse takes --str too.
        yield
        return
    try:
        yield
    except SystemExit as ending:
        if not ending.code:
            raise
    except (SeatrialError, OSError) as error:
        print(f"seatrial: {explain(error)}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
    else:
        return
    sys.exit(NO_VERDICT)
