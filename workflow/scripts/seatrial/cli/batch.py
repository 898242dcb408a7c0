"""`seatrial batch`: the cases that share one job, each with its own supervisor and result."""

import gc
import os
import signal
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from seatrial.campaign.run.batches import DONE, LISTED
from seatrial.cli.main import parser_for
from seatrial.cli.measure import measure
from seatrial.core.errors import SeatrialError, explain
from seatrial.core.execution.case_files import refresh_case
from seatrial.core.execution.process import end_with_parent
from seatrial.core.execution.running import settle
from seatrial.core.execution.supervisor import to_terminal
from seatrial.core.plan import RESULT
from seatrial.core.system import shared_names

_MOST_NAMED = 10
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main(words: list[str]) -> None:
    parser = parser_for("batch")
    parser.add_argument("folder", type=Path, metavar="DIR", help="results/<campaign>/batches/<job>")
    folder = parser.parse_args(words).folder
    campaign_dir, failed = folder.absolute().parents[1], list[str]()
    shared_names.refresh(folder, LISTED, DONE)
    for line in (folder / LISTED).read_text().splitlines():
        for name in line.split():
            refresh_case(campaign_dir / name)
        # A job may be started a second time.
        missing = [name for name in line.split() if not (campaign_dir / name / RESULT).exists()]
        _run_round(campaign_dir, missing)
        failed += [name for name in missing if not (campaign_dir / name / RESULT).exists()]
    if failed:
        more = f" and {len(failed) - _MOST_NAMED:,} more" if failed[_MOST_NAMED:] else ""
        raise SeatrialError(f"These cases failed: {', '.join(failed[:_MOST_NAMED])}{more}.")
    (folder / DONE).touch()


def _run_round(campaign_dir: Path, names: list[str]) -> None:
    """Each supervisor is a fork, so that it has open files of its own and little memory."""
    gc.freeze()  # A collection in a fork would write to, and so copy, every page that it shares.
    running: dict[int, str] = {}
    try:
        for name in names:
            # A signal must find each fork listed here, and the fork itself inside `_supervise`.
            signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
            try:
                if not (pid := os.fork()):
                    _supervise(campaign_dir, name, beside=len(names) - 1)
                running[pid] = name
            except OSError as error:
                to_terminal(f"{name}: its supervisor could not be started: {explain(error)}")
            finally:
                signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        _wait(campaign_dir, running)
    finally:
        for pid in running:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        _wait(campaign_dir, running)


def _wait(campaign_dir: Path, running: dict[int, str]) -> None:
    while running:
        try:
            pid, status = os.wait()
        except ChildProcessError:  # An interruption came between a fork's end and its removal.
            return
        if (name := running.pop(pid, None)) and os.WIFSIGNALED(status):
            ending = signal.Signals(os.WTERMSIG(status)).name
            with suppress(OSError, SeatrialError):
                settle(campaign_dir / name, f"Its supervisor was ended by {ending}.")


def _supervise(campaign_dir: Path, name: str, beside: int) -> NoReturn:
    try:
        if tie_to_parent := end_with_parent():
            tie_to_parent()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        measure(campaign_dir / name, campaign_dir / name, here=False, beside=beside)
    except (SeatrialError, OSError) as error:
        to_terminal(f"{name}: {explain(error)}")
    except Exception:
        traceback.print_exc(file=sys.stderr)
    finally:
        os._exit(0)  # It must never return into the batch's loop. The result tells how it ended.
