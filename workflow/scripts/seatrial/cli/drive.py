"""The process that `seatrial run` becomes: Snakemake, with Seatrial's display and exit codes."""

import os
import sys
import traceback

from seatrial.cli.display import RunDisplay
from seatrial.cli.screen import Screen
from seatrial.cli.strict import INTERRUPTED, NO_VERDICT, VERDICT_CODES
from seatrial.core.errors import SeatrialError, explain


def main(words: list[str]) -> int:
    """Our own flags come before `--`, and Snakemake's whole command line after it."""
    own, more = words[: words.index("--")], words[words.index("--") + 1 :]
    # If stderr is closed, its descriptor may come to be that of a result.
    stream = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    screen = Screen(stream.fileno(), stream.encoding)
    screen.erase_before_stopping()
    display = RunDisplay(screen, is_verbose="--verbose" in own)
    code = _run(more, display)
    try:
        display.close(has_failed=bool(code))
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception:
        screen.show([traceback.format_exc().rstrip()])
        return NO_VERDICT if "--strict" in own else 1
    return exit_code(code, display, is_strict="--strict" in own)


def exit_code(code: int, display: RunDisplay, *, is_strict: bool) -> int:
    """`code` is Snakemake's, which is 1 after a failed case, an error and an interruption alike."""
    if not is_strict:
        return code or int(bool(display.verdict and display.verdict.errors))
    if display.was_interrupted:
        return INTERRUPTED
    if display.has_error or not display.verdict:
        return NO_VERDICT
    return VERDICT_CODES[display.verdict.decision]


def _run(words: list[str], display: RunDisplay) -> int:
    """Gives the code with which Snakemake's own command would exit."""
    code, message = 1, ""
    try:
        from seatrial.campaign.run.adapter.start import run_snakemake

        return 0 if run_snakemake(words, display) else 1
    except SystemExit as ending:
        display.was_interrupted |= isinstance(ending.__context__, KeyboardInterrupt)
        if isinstance(ending.code, str):
            message = ending.code
        else:
            code = ending.code or 0
    except KeyboardInterrupt:
        display.was_interrupted = True
        code, message = INTERRUPTED, "seatrial: interrupted"
    except (SeatrialError, OSError) as error:
        message = f"seatrial: {explain(error)}"
    except Exception:
        message = traceback.format_exc().rstrip()
    display.has_error = True
    if message:
        display.say(message)
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
