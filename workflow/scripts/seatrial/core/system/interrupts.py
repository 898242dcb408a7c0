"""Keep Ctrl-C and SIGTERM from being lost.

Python drops an exception that is raised in a finalizer or in one of a fork's hooks, and a signal
may come during either. The program would then run on as if nobody had asked it to stop.
"""

import signal
import sys

_DELAY_S = 0.01


def raise_again_if_dropped() -> None:
    """A program that embeds Seatrial keeps a hook of its own."""
    if hasattr(signal, "setitimer") and sys.unraisablehook is sys.__unraisablehook__:
        sys.unraisablehook = _on_dropped


def _on_dropped(dropped: "sys.UnraisableHookArgs") -> None:
    if not issubclass(dropped.exc_type, KeyboardInterrupt):
        sys.__unraisablehook__(dropped)
        return
    # Raised here, it would be dropped again. An alarm also ends a wait for a child process.
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, _DELAY_S)
