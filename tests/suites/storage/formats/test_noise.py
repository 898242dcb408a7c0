import lzma
import random
import zlib

import numpy as np
import pytest

from seatrial.suites.storage.formats.noise import BLOCK_BYTES, Noise


def drawn(stream, size_bytes):
    return b"".join(bytes(chunk) for chunk in stream(size_bytes))


def test_a_stream_is_the_same_however_it_is_taken():
    rng, whole = random.Random(1), drawn(Noise("a").stream(5), 50 * BLOCK_BYTES)
    for _ in range(20):
        start = rng.randrange(2) * 2**20
        stream = Noise("a", rng.randrange(1, 5 * BLOCK_BYTES), rng.randrange(1, 3)).stream(5, start)
        pieces = b"".join(drawn(stream, rng.randrange(3 * BLOCK_BYTES)) for _ in range(10))
        assert pieces == whole[start : start + len(pieces)]


@pytest.mark.parametrize("blocks", [0, 1, 2, 16, 17, 37])
@pytest.mark.parametrize("rest_bytes", [0, 1, 8, 4099])
def test_the_checksum_is_zlibs_of_the_bytes(blocks, rest_bytes):
    stream = Noise("a", 5 * BLOCK_BYTES).stream(3)
    data = drawn(stream, blocks * BLOCK_BYTES + rest_bytes)
    assert stream.crc32() == zlib.crc32(data)


def test_no_eight_bytes_recur_at_any_offset_within_or_between_streams():
    streams = [Noise(name).stream(number) for name, number in (("a", 0), ("a", 1), ("b", 0))]
    data = b"".join(drawn(stream, 18 * BLOCK_BYTES) for stream in streams)
    count = len(data) // 8 - 1
    words = np.sort(np.concatenate([np.frombuffer(data, np.uint64, count, x) for x in range(8)]))
    assert np.all(words[1:] != words[:-1])


@pytest.mark.parametrize("distance", [None, 8])
def test_a_compressor_that_sees_many_blocks_saves_nothing(distance):
    data = drawn(Noise("a").stream(0), 20 * BLOCK_BYTES)
    delta = [{"id": lzma.FILTER_DELTA, "dist": distance}] if distance else []
    assert len(lzma.compress(data, filters=[*delta, {"id": lzma.FILTER_LZMA2}])) >= len(data)
