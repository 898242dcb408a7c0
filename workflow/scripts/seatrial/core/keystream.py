"""Bytes that neither compress nor deduplicate, faster than a disk takes them."""

import hashlib
from collections.abc import Callable, Iterator

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from seatrial.core.units import MIB

_CHUNK_BYTES = MIB
_AES_BLOCK_BYTES = 16

# Gives the next so many bytes in chunks. A chunk is valid until the next is asked for.
Source = Callable[[int], Iterator[memoryview]]


class Keystreams:
    """Numbered AES-CTR streams under one key. No two of them share a block."""

    def __init__(self, name: str) -> None:
        self._key = algorithms.AES(hashlib.sha256(name.encode()).digest()[:16])
        self._zeros = memoryview(bytes(_CHUNK_BYTES))
        self._chunk = memoryview(bytearray(_CHUNK_BYTES + _AES_BLOCK_BYTES))

    def stream(self, number: int) -> Source:
        # The number takes the counter's upper half, which leaves each stream 2^64 blocks.
        cipher = Cipher(self._key, modes.CTR((number << 64).to_bytes(16))).encryptor()

        def take(size_bytes: int) -> Iterator[memoryview]:
            for offset in range(0, size_bytes, _CHUNK_BYTES):
                zeros = self._zeros[: size_bytes - offset]
                yield self._chunk[: cipher.update_into(zeros, self._chunk)]

        return take
