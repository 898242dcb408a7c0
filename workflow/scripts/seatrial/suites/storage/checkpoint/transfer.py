"""Write, read and verify a rank's shards. No tensor is ever held in memory whole."""

import errno
import hashlib
import mmap
import os
import random
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from time import perf_counter

from seatrial.core.config.units import MIB
from seatrial.core.errors import SeatrialError
from seatrial.core.files import naming
from seatrial.core.keystream import Keystreams
from seatrial.core.system import pagecache
from seatrial.suites.storage.checkpoint.output import DirectOutput, Output
from seatrial.suites.storage.checkpoint.shards import Shard
from seatrial.suites.storage.checkpoint.store import identify
from seatrial.suites.storage.dataset.contents import CORRUPT
from seatrial.suites.storage.formats import torchsave, zipstream
from seatrial.suites.storage.formats.noise import Noise
from seatrial.suites.storage.formats.torchsave import LABEL_BYTES
from seatrial.suites.storage.training.cache import Residency

# torch moves each tensor in one call. These are the largest calls that keep a rank under 200 MB.
MAX_WRITE_BYTES = 48 * MIB  # One buffer is written while another is filled.
MAX_READ_BYTES = 2 * MAX_WRITE_BYTES
_MIN_QUEUED_BYTES = MIB // 4
_LOST = "Something else has changed it during the run, or the file system has lost data."
_NOT_WRITTEN = "Run the write phase first, with the same model, ranks and parameters."


def _stream_number(path: Path, tensor: int) -> int:
    """Depends on the path, so that a file stored under another's name fails verification."""
    name = f"{path.parent.name}/{path.name}/{tensor}"
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8])


def file_bytes(shard: Shard) -> int:
    return zipstream.file_bytes(torchsave.members(shard.state, bytes(LABEL_BYTES)))


@contextmanager
def _expecting(path: Path, advice: str = _LOST) -> Iterator[None]:
    try:
        with naming(path):
            yield
    except FileNotFoundError:
        raise SeatrialError(f"The checkpoint file {path} is missing. {advice}") from None


def _require_size(path: Path, size_bytes: int, shard: Shard, advice: str = _LOST) -> None:
    if size_bytes != (expected := file_bytes(shard)):
        raise SeatrialError(
            f"The checkpoint file {path} has {size_bytes:,} bytes, and should have "
            f"{expected:,}. {advice}"
        )


def _open(path: Path, flags: int) -> int:
    try:
        return os.open(path, flags, 0o666)
    except OSError as error:
        if not (error.errno == errno.EINVAL and flags & os.O_DIRECT):
            raise
    if flags & os.O_CREAT:  # Linux creates the file before it refuses the flag.
        path.unlink(missing_ok=True)
    raise SeatrialError(f"The file system under {path} refuses O_DIRECT. Drop reader.odirect.")


def _largest_tensor_bytes(shards: Iterable[Shard]) -> int:
    return max(
        (x.size_bytes for shard in shards for x in torchsave.tensors(shard.state)), default=0
    )


class Writer:
    """A thread writes each chunk while the next is made, as if the tensors were in memory."""

    def __init__(
        self, label: bytes, shards: Iterable[Shard], fsync: bool, direct: bool = False
    ) -> None:
        self.bytes_written = 0
        self.storage_s = 0.0  # spent inside calls to the file system
        self._label, self._fsync = label, fsync
        self._output = DirectOutput() if direct else Output()
        chunk_bytes = min(max(_largest_tensor_bytes(shards), 1), MAX_WRITE_BYTES)
        self._noise = Noise(label.hex(), chunk_bytes, buffers=2)
        self._thread = ThreadPoolExecutor(1)
        self._pending: deque[Future[None]] = deque()

    def _members(self, path: Path, shard: Shard) -> Iterator[zipstream.Member]:
        members = torchsave.members(shard.state, self._label)
        first = len(members) - len(list(torchsave.tensors(shard.state)))
        yield from members[:first]
        for tensor, member in enumerate(members[first:]):
            stream = self._noise.stream(_stream_number(path, tensor))
            yield replace(member, chunks=stream(member.size_bytes), crc=stream.crc32)

    def write(self, path: Path, shard: Shard) -> None:
        start = perf_counter()
        descriptor = _open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | self._output.FLAGS)
        self.storage_s += perf_counter() - start
        try:
            with naming(path):
                try:
                    zipstream.send(partial(self._submit, descriptor), self._members(path, shard))
                    self._wait_for_writes()
                    start = perf_counter()
                    self._output.finish(descriptor)
                    if self._fsync:
                        os.fsync(descriptor)
                finally:
                    wait(self._pending)
                    self._pending.clear()
                    os.close(descriptor)
            self.storage_s += perf_counter() - start
        except OSError:
            with suppress(OSError):
                path.unlink()
            raise

    def _submit(self, descriptor: int, chunk: zipstream.Chunk) -> None:
        """On return, the buffer before this chunk's is written, and free to be filled again."""
        if len(chunk) < _MIN_QUEUED_BYTES and all(write.done() for write in self._pending):
            self._wait_for_writes()
            self._put(descriptor, chunk)
            return
        self._pending.append(self._thread.submit(self._put, descriptor, chunk))
        if isinstance(chunk, memoryview):  # Headers are bytes, and hold no buffer.
            self._wait_for_writes(leave=1)

    def _wait_for_writes(self, leave: int = 0) -> None:
        while len(self._pending) > leave:
            self._pending.popleft().result()

    def _put(self, descriptor: int, chunk: zipstream.Chunk) -> None:
        start = perf_counter()
        self._output.write(descriptor, memoryview(chunk))
        self.bytes_written += len(chunk)
        self.storage_s += perf_counter() - start


class Restorer:
    def __init__(self, shards: Iterable[Shard], direct: bool = False) -> None:
        self.bytes_read = 0
        self._flags, self._alignment = (os.O_DIRECT, mmap.PAGESIZE) if direct else (0, 1)
        size_bytes = min((_largest_tensor_bytes(shards) // MIB + 2) * MIB, MAX_READ_BYTES)
        mapping = mmap.mmap(-1, size_bytes, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
        self._buffer = memoryview(mapping)

    def read(self, path: Path, shard: Shard) -> None:
        """As `torch.load` does, it reads each tensor in a call of its own."""
        located = zipstream.lay_out(torchsave.members(shard.state, bytes(LABEL_BYTES)))
        stops = [one.data_start - one.data_start % self._alignment for one in located]
        with _expecting(path), open(_open(path, self._flags), "rb", buffering=0) as file:
            offset = 0
            for stop in (*stops, sys.maxsize):
                # A direct read that ends within a page has met the file's end.
                while not offset % self._alignment and (
                    count := file.readinto(self._buffer[: stop - offset])
                ):
                    offset += count
        self.bytes_read += offset


def evict(paths: Iterable[Path]) -> Residency:
    """Evict these files, and return what is left of them in the page cache."""
    left = Residency()
    for path in paths:
        with _expecting(path), path.open("rb", buffering=0) as file:
            pagecache.evict(file.fileno())
            left += Residency.of(file.fileno())
    return left


@dataclass(frozen=True)
class Written:
    """A file that exists, has our label, and has its shard's size."""

    path: Path
    shard: Shard
    label: bytes


def require_written(path: Path, shard: Shard, *, by_this_run: bool = True) -> Written:
    advice = _LOST if by_this_run else _NOT_WRITTEN
    with _expecting(path, advice):
        stored = identify(path)
    if stored.label is None:
        raise SeatrialError(f"{path} does not start as the files that Seatrial writes. {advice}")
    _require_size(path, stored.size_bytes, shard, advice)
    return Written(path, shard, stored.label)


def verify(files: Sequence[Written], most_bytes: int) -> int:
    """Compare tensors with the bytes that were written: all, or a sample. Return how many."""
    share = most_bytes / max(sum(file.shard.size_bytes for file in files), 1)
    # An earlier release may have written the files, and its tensors are plain keystreams.
    labels = {file.label for file in files}
    makers: dict[bytes, list[Noise | Keystreams]] = {
        label: [Noise(label.hex()), Keystreams(label.hex())] for label in labels
    }
    compared_bytes = 0
    for file in files:
        count = len(list(torchsave.tensors(file.shard.state)))
        located = list(zipstream.lay_out(torchsave.members(file.shard.state, file.label)))
        with _expecting(file.path), file.path.open("rb", buffering=0) as source:
            # A truncated file is reported as such, and not as corrupt data.
            _require_size(file.path, os.fstat(source.fileno()).st_size, file.shard)
            for tensor, one in enumerate(located[len(located) - count :]):
                starts = range(0, one.member.size_bytes, MIB)
                wanted = min(int(share * len(starts) + random.random()), len(starts))
                for start in sorted(random.sample(starts, wanted)):
                    number, offset = _stream_number(file.path, tensor), one.data_start + start
                    size_bytes = min(MIB, one.member.size_bytes - start)
                    found = os.pread(source.fileno(), size_bytes, offset)
                    streams = (x.stream(number, start) for x in makers[file.label])
                    if all(found != bytes(next(stream(size_bytes))) for stream in streams):
                        raise SeatrialError(
                            f"The checkpoint file {file.path} is corrupt: the {size_bytes:,} "
                            f"bytes from offset {offset:,} are not those that were written.",
                            CORRUPT,
                        )
                    compared_bytes += size_bytes
    return compared_bytes
