"""Memory for the page cache that costs both programs the same.

A virtual machine hands free memory back to its host within seconds. Using it again then costs five
times as much as a write to tmpfs, which would hide both programs' own cost.
"""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

import numpy as np
import psutil

from seatrial.core.config.units import MIB

_SPARE = 1.25
_STARTED_BYTES = 32 * MIB


@contextmanager
def warm_memory(size_bytes: int) -> Iterator[None]:
    """Hold this much, and free it when the program begins to fill the page cache."""
    held = mmap.mmap(-1, int(size_bytes * _SPARE), flags=mmap.MAP_PRIVATE)
    with suppress(OSError):  # Huge pages are quicker to free.
        held.madvise(mmap.MADV_HUGEPAGE)
    np.frombuffer(held, np.uint8)[:: mmap.PAGESIZE] = 1
    before, has_ended = psutil.virtual_memory().cached, Event()

    def free_at_the_start() -> None:
        while not has_ended.wait(0.005):
            if psutil.virtual_memory().cached > before + _STARTED_BYTES:
                break
        held.close()

    (thread := Thread(target=free_at_the_start)).start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
