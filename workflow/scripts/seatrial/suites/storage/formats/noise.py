"""The bytes of datasets and checkpoints, made almost as fast as memory can be filled.

Each MiB is one MiB of AES-CTR, the same every time, with a fresh 64 KiB of AES-CTR XORed into each
of its 16 blocks. So no run of bytes recurs at any distance, and such runs are what compression and
deduplication look for. AES for every byte costs two to three times the CPU time.
"""

import itertools
import mmap
from collections.abc import Iterator
from functools import cache

import numpy as np
from fastcrc import crc32
from numpy.typing import NDArray

from seatrial.core.config.units import KIB, MIB
from seatrial.core.keystream import Keystreams

BLOCK_BYTES = 64 * KIB
_BLOCKS_PER_MASK = MIB // BLOCK_BYTES
_Blocks = NDArray[np.uint64]  # a row for each block


class Noise:
    """Numbered streams. With n buffers, a chunk stays valid until n more have been made."""

    def __init__(self, name: str, chunk_bytes: int = MIB, buffers: int = 1) -> None:
        self._masks = Keystreams(name, BLOCK_BYTES)
        self._common = _blocks(MIB)
        (common,) = Keystreams(f"{name} common").stream(0)(MIB)
        _as_bytes(self._common)[:] = common
        self._buffers = itertools.cycle([_blocks(chunk_bytes) for _ in range(buffers)])

    def stream(self, number: int, start: int = 0) -> "Stream":
        """`start` is a multiple of a MiB."""
        masks = self._masks.stream(number, start // _BLOCKS_PER_MASK)
        each = (mask for _ in itertools.count() for mask in masks(BLOCK_BYTES))
        return Stream(self._common, each, self._buffers)


class Stream:
    """A `Source` of bytes, which can tell their checksum without reading them."""

    def __init__(
        self, common: _Blocks, masks: Iterator[memoryview], buffers: Iterator[_Blocks]
    ) -> None:
        self._common, self._masks, self._buffers = common, masks, buffers
        self._mask = common[0]  # until the first block replaces it
        self._mask_crcs: list[int] = []
        self._blocks_made = 0
        self._last_block = self._rest = memoryview(b"")  # `_rest` is made, and not yet taken

    def __call__(self, size_bytes: int) -> Iterator[memoryview]:
        while size_bytes:
            if not self._rest:
                self._fill(blocks := next(self._buffers)[: -(-size_bytes // BLOCK_BYTES)])
                self._rest = _as_bytes(blocks)
                self._last_block = self._rest[-BLOCK_BYTES:]
            chunk, self._rest = self._rest[:size_bytes], self._rest[size_bytes:]
            size_bytes -= len(chunk)
            yield chunk

    def _fill(self, blocks: _Blocks) -> None:
        while len(blocks):
            if not (first := self._blocks_made % _BLOCKS_PER_MASK):
                self._mask = np.frombuffer(mask := next(self._masks), np.uint64)
                self._mask_crcs.append(crc32.iso_hdlc(mask))
            common = self._common[first : first + len(blocks)]
            np.bitwise_xor(common, self._mask, out=blocks[: len(common)])
            self._blocks_made += len(common)
            blocks = blocks[len(common) :]

    def crc32(self) -> int:
        """Zip's CRC of all that was taken, while the last chunk is valid.

        A CRC is linear, so that of a block follows from those of the two that were XORed into it.
        """
        of_zeros, (a, b, c, d) = _after_a_block_of_zeros()
        whole = max(self._blocks_made - 1, 0)
        of_common = [crc32.iso_hdlc(_as_bytes(x)) ^ of_zeros for x in self._common[:whole]]
        of_blocks = (mask ^ common for mask in self._mask_crcs for common in of_common)
        crc = 0
        for own in itertools.islice(of_blocks, whole):
            crc = own ^ a[crc & 255] ^ b[crc >> 8 & 255] ^ c[crc >> 16 & 255] ^ d[crc >> 24]
        return crc32.iso_hdlc(self._last_block[: BLOCK_BYTES - len(self._rest)], crc)


def _blocks(size_bytes: int) -> _Blocks:
    count = -(-size_bytes // BLOCK_BYTES)
    # Filling the mapping now keeps page faults out of the clock.
    mapping = mmap.mmap(-1, count * BLOCK_BYTES, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
    return np.frombuffer(mapping, np.uint64).reshape(count, -1)


def _as_bytes(blocks: _Blocks) -> memoryview:
    return blocks.data.cast("B")


@cache
def _after_a_block_of_zeros() -> tuple[int, list[list[int]]]:
    """Their CRC, and for each byte of an earlier CRC, what each of its values changes in that."""
    zeros = bytes(BLOCK_BYTES)
    of_zeros, tables = crc32.iso_hdlc(zeros), [[0] for _ in range(4)]
    for bit in range(32):
        change = crc32.iso_hdlc(zeros, 1 << bit) ^ of_zeros
        tables[bit // 8] += [entry ^ change for entry in tables[bit // 8]]
    return of_zeros, tables
