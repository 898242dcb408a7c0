"""Map a function over many items on several cores. A worker that dies loses no item."""

import os
import pickle
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")
_LEAST_ITEMS_EACH, _MOST_WORKERS = 200, 4  # Fewer items do not repay a fork.


def read_ahead(
    read: Callable[[Item], Value], items: Sequence[Item]
) -> Generator[Value, None, None]:
    """Gives what `map` gives. `read` must change nothing, as forked workers call it in advance.

    A worker ends at its first exception, and this process then reads that worker's items itself.
    So an error is raised here as usual, and a worker that is killed costs only time. A pool of
    `concurrent.futures` would fail then, and its workers would outlive a parent that is killed.
    """
    workers: list[tuple[int, BinaryIO]] = []
    if (count := _worker_count(len(items))) < 2:
        yield from map(read, items)
        return
    try:
        # The system may allow no more processes.
        with _signals_held() as mask, suppress(OSError):
            for first in range(count):
                workers.append(_start(read, items[first::count], [x for _, x in workers], mask))
        for index, item in enumerate(items):
            values = _next_of(workers[index % count][1]) if index % count < len(workers) else ()
            yield values[0] if values else read(item)
    finally:
        for pid, pipe in workers:
            pipe.close()
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _worker_count(items: int) -> int:
    """A fork inherits the locks of other threads, but not the threads that would release them."""
    if not hasattr(os, "sched_getaffinity") or threading.active_count() > 1:
        return 0
    return min(len(os.sched_getaffinity(0)), items // _LEAST_ITEMS_EACH, _MOST_WORKERS)


@contextmanager
def _signals_held() -> Iterator[set[int]]:
    """Python drops a KeyboardInterrupt that comes during a fork's hooks. Gives the former mask."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        yield set(mask)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _start(
    read: Callable[[Item], object],
    items: Sequence[Item],
    other_pipes: list[BinaryIO],
    signal_mask: set[int],
) -> tuple[int, BinaryIO]:
    reading, writing = os.pipe()
    pipe = open(reading, "rb")  # noqa: SIM115
    with open(writing, "wb") as output:
        if pid := os.fork():
            return pid, pipe
        try:
            for number in signal.valid_signals():
                if callable(signal.getsignal(number)):  # That handler acts for the parent.
                    signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
            # With no reader left, the next write ends a worker whose parent was killed.
            for inherited in (pipe, *other_pipes):
                inherited.close()
            for item in items:
                output.write(pickle.dumps(read(item)))
                output.flush()
        finally:
            os._exit(0)


def _next_of(pipe: BinaryIO) -> tuple[Any, ...]:
    """Empty if the worker has ended, even in the middle of a value."""
    try:
        return (pickle.load(pipe),)
    except (EOFError, pickle.UnpicklingError):
        return ()
