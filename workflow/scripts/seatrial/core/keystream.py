"""Bytes that neither compress nor deduplicate, faster than a disk takes them."""

import hashlib
import itertools
from collections.abc import Callable, Iterator

from seatrial.core.config.units import MIB

_AES_BLOCK_BYTES = 16

# Takes a size, and yields that many more bytes in chunks. A chunk is valid until the next one.
Source = Callable[[int], Iterator[memoryview]]


class Keystreams:
    """Numbered AES-CTR streams under one key. No two of them share a block.

    With n buffers, a chunk stays valid until n more have been made.
    """

    def __init__(self, name: str, chunk_bytes: int = MIB, buffers: int = 1) -> None:
        # Imported late: it would add 7 MB to every training rank, which only reads.
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

        key = algorithms.AES(hashlib.sha256(name.encode()).digest()[:16])
        self._cipher_from: Callable[[bytes], Cipher[modes.CTR]]
        self._cipher_from = lambda counter: Cipher(key, modes.CTR(counter))
        self._zeros = memoryview(bytes(chunk_bytes))
        self._buffers = itertools.cycle(
            [memoryview(bytearray(chunk_bytes + _AES_BLOCK_BYTES)) for _ in range(buffers)]
        )

    def stream(self, number: int, start: int = 0) -> Source:
        """`start` is a multiple of 16."""
        # The number takes the counter's upper half, which leaves each stream 2^64 blocks.
        counter = (number << 64) + start // _AES_BLOCK_BYTES
        cipher = self._cipher_from(counter.to_bytes(16)).encryptor()

        def take(size_bytes: int) -> Iterator[memoryview]:
            for offset in range(0, size_bytes, len(self._zeros)):
                buffer = next(self._buffers)
                yield buffer[: cipher.update_into(self._zeros[: size_bytes - offset], buffer)]

        return take
