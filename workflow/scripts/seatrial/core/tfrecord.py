"""TFRecord files of `tf.train.Example` records.

A record is: u64 length | u32 masked CRC of that | payload | u32 masked CRC of the payload.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence

from fastcrc import crc32

HEADER_BYTES, FOOTER_BYTES = 12, 4


def checksum(crc: int) -> bytes:
    """A CRC-32C as the format stores it, which is masked."""
    return ((((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


class HeaderError(ValueError):
    """Other bytes are there than were written. A file that is only cut short cannot cause this."""


def header(payload_bytes: int) -> bytes:
    length = payload_bytes.to_bytes(8, "little")
    return length + checksum(crc32.iscsi(length))


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def field(tag: int, start: bytes, more_bytes: int = 0) -> bytes:
    """The start of a length-delimited protobuf field whose last `more_bytes` come later."""
    return bytes([tag]) + varint(len(start) + more_bytes) + start


def record_bytes(start: bytes | memoryview) -> int:
    """The size, with its framing, of the record that begins with these bytes."""
    if len(start) < HEADER_BYTES:
        raise ValueError("it ends inside a record's header")
    length = int.from_bytes(start[:8], "little")
    if start[:HEADER_BYTES] != header(length):
        if start[:3] == b"\x1f\x8b\x08":  # Another program wrote it so, and it is not corrupt.
            raise ValueError("it is compressed with gzip")
        raise HeaderError("a record's header has a wrong checksum")
    return HEADER_BYTES + length + FOOTER_BYTES


def record(strings: Mapping[str, bytes], floats: Mapping[str, Sequence[float]]) -> bytes:
    """A framed record with these features, built in memory."""
    features = {name: field(0x0A, field(0x0A, value)) for name, value in strings.items()}
    for name, values in floats.items():
        features[name] = field(0x12, field(0x0A, struct.pack(f"<{len(values)}f", *values)))
    entries = (field(0x0A, k.encode()) + field(0x12, v) for k, v in features.items())
    payload = field(0x0A, b"".join(field(0x0A, entry) for entry in entries))
    return header(len(payload)) + payload + checksum(crc32.iscsi(payload))


def features(record: bytes, *names: str) -> list[memoryview]:
    """Verify one framed record, and return these features: strings, or packed numbers as bytes."""
    payload = memoryview(record)[HEADER_BYTES:-FOOTER_BYTES]
    if record_bytes(record) != len(record) or not record.endswith(checksum(crc32.iscsi(payload))):
        raise ValueError("a record has a wrong checksum")
    found = {bytes(name): value for name, value in map(_fields, _fields(next(_fields(payload))))}
    if absent := [name for name in names if name.encode() not in found]:
        raise ValueError(f"a record holds no {absent[0]}")
    return [next(_fields(next(_fields(found[name.encode()])))) for name in names]


def _fields(message: memoryview) -> Iterator[memoryview]:
    """The contents of a protobuf message whose fields are all length-delimited."""
    while message:
        digits = next(n for n, byte in enumerate(message[1:], start=1) if byte < 0x80)
        size = sum((byte & 0x7F) << 7 * n for n, byte in enumerate(message[1 : 1 + digits]))
        yield message[1 + digits :][:size]
        message = message[1 + digits + size :]
