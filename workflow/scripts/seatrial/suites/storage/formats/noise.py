"""The bytes of datasets and checkpoints, made almost as fast as memory can be filled.

Each MiB is one MiB of AES-CTR, the same every time, with a fresh 64 KiB of AES-CTR XORed into each
of its 16 blocks. So no run of bytes recurs at any distance, and such runs are what compression and
deduplication look for. AES for every byte costs two to three times the CPU time.
"""

import itertools
import mmap
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

import numpy as np
from fastcrc import crc32
from numpy.typing import NDArray

from seatrial.core.config.units import KIB, MIB
from seatrial.core.keystream import Keystreams

BLOCK_BYTES = 64 * KIB
_BLOCKS_PER_MASK = MIB // BLOCK_BYTES
_Blocks = NDArray[np.uint64]  # a row for each block
_CrcMap = Callable[[int], int]


class Noise:
    """Numbered streams, to be taken one after another.

    With n buffers, a chunk stays valid until n more have been made.
    """

    def __init__(self, name: str, chunk_bytes: int = MIB, buffers: int = 1) -> None:
        self._masks = Keystreams(name, BLOCK_BYTES)
        self._common, self._mask = _blocks(MIB), _blocks(BLOCK_BYTES)  # XOR is faster if aligned.
        (common,) = Keystreams(f"{name} common").stream(0)(MIB)
        _as_bytes(self._common)[:] = common
        self._buffers = itertools.cycle([_blocks(chunk_bytes) for _ in range(buffers)])

    def stream(self, number: int, start: int = 0) -> "Stream":
        """`start` is a multiple of a MiB."""
        masks = self._masks.stream(number, start // _BLOCKS_PER_MASK)
        each = (mask for _ in itertools.count() for mask in masks(BLOCK_BYTES))
        return Stream(self._common, self._mask, each, self._buffers)


class Stream:
    """A `Source` of bytes, which can tell their checksum without reading them."""

    def __init__(
        self,
        common: _Blocks,
        mask: _Blocks,
        masks: Iterator[memoryview],
        buffers: Iterator[_Blocks],
    ) -> None:
        self._common, self._mask, self._masks, self._buffers = common, mask, masks, buffers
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
                _as_bytes(self._mask)[:] = mask = next(self._masks)
                self._mask_crcs.append(crc32.iso_hdlc(mask))
            common = self._common[first : first + len(blocks)]
            np.bitwise_xor(common, self._mask, out=blocks[: len(common)])
            self._blocks_made += len(common)
            blocks = blocks[len(common) :]

    def crc32(self) -> int:
        """Zip's CRC of all that was taken, while the last chunk is valid.

        A CRC is linear, so that of each MiB follows from those of the common MiB and of its mask.
        """
        whole, blocks = divmod(max(self._blocks_made - 1, 0), _BLOCKS_PER_MASK)
        crc = 0
        if whole:
            shifted, repeated = _crc_maps()
            of_common = crc32.iso_hdlc(_as_bytes(self._common)) ^ repeated(_crc_of_zeros())
            for of_mask in self._mask_crcs[:whole]:
                crc = shifted(crc) ^ repeated(of_mask) ^ of_common
        for common in self._common[:blocks]:
            crc = crc32.iso_hdlc(_as_bytes(common ^ self._mask), crc)
        return crc32.iso_hdlc(self._last_block[: BLOCK_BYTES - len(self._rest)], crc)


def _blocks(size_bytes: int) -> _Blocks:
    count = -(-size_bytes // BLOCK_BYTES)
    mapping = mmap.mmap(-1, count * BLOCK_BYTES, flags=mmap.MAP_PRIVATE)
    with suppress(OSError):  # A kernel may lack huge pages.
        mapping.madvise(mmap.MADV_HUGEPAGE)
    blocks = np.frombuffer(mapping, np.uint64).reshape(count, -1)
    blocks.fill(0)  # which keeps page faults out of the clock
    return blocks


def _as_bytes(blocks: _Blocks) -> memoryview:
    return blocks.data.cast("B")


@cache
def _crc_of_zeros() -> int:
    return crc32.iso_hdlc(bytes(BLOCK_BYTES))


@cache
def _crc_maps() -> tuple[_CrcMap, _CrcMap]:
    """What a MiB's CRC gains from the CRC before it, and from that of a mask in all its blocks."""
    zeros = bytes(BLOCK_BYTES)
    past_a_block = _linear(lambda crc: crc32.iso_hdlc(zeros, crc) ^ _crc_of_zeros())

    def past_a_mib(crc: int, of_each_block: int) -> int:
        for _ in range(_BLOCKS_PER_MASK):
            crc = past_a_block(crc) ^ of_each_block
        return crc

    return _linear(lambda crc: past_a_mib(crc, 0)), _linear(lambda crc: past_a_mib(0, crc))


def _linear(function: _CrcMap) -> _CrcMap:
    """A fast form of a function that is linear in the bits of a CRC: a table for each byte."""
    a, b, c, d = tables = [[0] for _ in range(4)]
    for bit in range(32):
        change = function(1 << bit)
        tables[bit // 8] += [entry ^ change for entry in tables[bit // 8]]
    return lambda crc: a[crc & 255] ^ b[crc >> 8 & 255] ^ c[crc >> 16 & 255] ^ d[crc >> 24]
