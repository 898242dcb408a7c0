"""Which GPUs' memory the installed perftest was built to use."""

import re
import subprocess
from contextlib import suppress

_HELP_S = 10


def gpu_options() -> list[str]:
    """Its help lists only those that it supports. Empty if it is not installed."""
    with suppress(OSError, subprocess.TimeoutExpired):
        shown = subprocess.run(
            ["ib_write_bw", "--help"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_HELP_S,
            check=False,
        )
        return sorted(set(re.findall(r"--use_(?:cuda|rocm)\w*", shown.stdout)))
    return []
