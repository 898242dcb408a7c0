"""The load on the storage: each node writes one file round and round, and checks what it reads."""

import errno
import itertools
import mmap
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from seatrial.core import owned
from seatrial.core.config.units import counted, format_bytes
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.agent_channel import Channel
from seatrial.core.files import naming
from seatrial.core.keystream import Keystreams
from seatrial.core.system import pagecache, shared_names
from seatrial.core.system.free_space import check_free_space
from seatrial.suites.burn_in import timing
from seatrial.suites.burn_in.load_threads import LoadThreads, Order, SetUp, Step

_LEAST_BLOCKS = 2
_MOST_OF_THE_FREE_SPACE = 0.25


def run(channel: Channel, argument: dict[str, Any]) -> None:
    with ExitStack() as stack:
        each = [
            stack.enter_context(_own_file(Path(folder), channel.node, argument))
            for folder in argument["folders"]
        ]
        longest_s = len(each) * timing.LONGEST_STEP_S[argument["scale"]]
        threads = LoadThreads(channel, Order(*argument["order"]), longest_s)
        threads.run({"storage": lambda _: together([transfers(*x) for x in each])})


def together(each: list[Iterator[Step]]) -> Iterator[Step]:
    """A step on every file system in turn, so that any two steps compare."""
    for steps in zip(*each, strict=False):
        about = steps[0].set_up.about + (f", in each of {len(each)} folders" if each[1:] else "")
        warning = " ".join(filter(None, (x.set_up.warning for x in steps)))
        wrong = " ".join(filter(None, (x.wrong for x in steps)))
        yield Step(sum(x.work for x in steps), wrong, set_up=SetUp(about, warning))


@contextmanager
def _own_file(
    folder: Path, node: str, argument: dict[str, Any]
) -> Iterator[tuple["BlockFile", int]]:
    """With its number of blocks."""
    _claim(folder, Path(argument["campaign"]))
    scale = argument["scale"]
    path, block_bytes = folder / f"{node}.data", timing.STORAGE_BLOCK_BYTES[scale]
    shared_names.refresh(path)
    path.unlink(missing_ok=True)  # A segment that was killed leaves it.
    file = BlockFile(path, block_bytes)
    try:
        wanted_bytes = timing.STORAGE_FILE_BYTES[scale]
        yield file, _blocks(folder, argument["nodes"], wanted_bytes, block_bytes)
    finally:
        file.close()
        with suppress(OSError):
            path.unlink()
            # The last node removes the folder, as the supervisor's host may not see it.
            if not any(x.suffix == ".data" for x in shared_names.listing(folder)):
                owned.remove(folder)


def _claim(folder: Path, campaign_dir: Path) -> None:
    try:
        if not owned.is_ours(folder):
            owned.claim(folder, campaign_dir)
    except SeatrialError:
        if not owned.is_ours(folder):  # Another node may have claimed it meanwhile.
            raise


def _blocks(folder: Path, nodes: int, wanted_bytes: int, block_bytes: int) -> int:
    check_free_space(folder, nodes, nodes * _LEAST_BLOCKS * block_bytes)
    if (space := shutil.disk_usage(folder)).total:
        wanted_bytes = min(wanted_bytes, int(_MOST_OF_THE_FREE_SPACE * space.free / nodes))
    return max(wanted_bytes // block_bytes, _LEAST_BLOCKS)


class BlockFile:
    """Past the page cache: by O_DIRECT, or by eviction on a file system that refuses that."""

    def __init__(self, path: Path, block_bytes: int) -> None:
        self.path, self.block_bytes = path, block_bytes
        self._buffer = mmap.mmap(-1, block_bytes)  # aligned, as O_DIRECT needs
        try:
            self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_DIRECT, 0o666)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)

    def write(self, index: int, content: memoryview) -> None:
        self._buffer[:] = content
        rest, end = memoryview(self._buffer), (index + 1) * self.block_bytes
        with naming(self.path):
            while rest:
                rest = rest[os.pwrite(self._descriptor, rest, end - len(rest)) :]
            os.fdatasync(self._descriptor)
            pagecache.drop(self._descriptor)

    def read(self, index: int) -> memoryview:
        """Shorter than a block only at the file's end. It is valid until the next call."""
        view, done, start = memoryview(self._buffer), 0, index * self.block_bytes
        with naming(self.path):
            while done < len(view) and (
                count := os.preadv(self._descriptor, [view[done:]], start + done)
            ):
                done += count
        return view[:done]

    def is_cached(self) -> bool:
        return (pagecache.resident_bytes(self._descriptor) or 0) > self.block_bytes // 2

    def close(self) -> None:
        with suppress(OSError):
            os.close(self._descriptor)  # NFS would keep an open file under another name.


def transfers(file: BlockFile, blocks: int) -> Iterator[Step]:
    """Each step writes a block and reads one: as the file fills, ever older ones.

    No two blocks are ever alike, so a write that was lost or went astray shows.
    """
    keystreams = Keystreams(secrets.token_hex(), file.block_bytes)

    def content(number: int) -> memoryview:
        return next(keystreams.stream(number)(file.block_bytes))

    about = f"a file of {format_bytes(blocks * file.block_bytes)} for each node"
    for number in itertools.count():
        file.write(number % blocks, content(number))
        warning = ""
        if not number and file.is_cached():
            warning = f"{file.path.parent} keeps its files in memory, so reads reach no storage."
        old = max(number // 2, number - blocks + 1)
        wrong = _differences(file, old % blocks, content(old))
        yield Step(file.block_bytes / 1e9, wrong, set_up=SetUp(about, warning))


def _differences(file: BlockFile, index: int, expected: memoryview) -> str:
    found, start = np.frombuffer(file.read(index), np.uint8), index * file.block_bytes
    if len(found) < len(expected):
        return f"{file.path} ends at {start + len(found):,} bytes, before the end of its data."
    if not (differs := found != np.frombuffer(expected, np.uint8)).any():
        return ""
    count, offset = np.count_nonzero(differs), start + int(differs.argmax())
    again = "right" if bytes(file.read(index)) == bytes(expected) else "wrong too"
    return (
        f"{file.path} differs from what was written in {counted(int(count), 'byte')}, the first at "
        f"offset {offset:,}. A second read was {again}."
    )
