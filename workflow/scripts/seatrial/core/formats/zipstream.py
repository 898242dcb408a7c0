"""Uncompressed zip archives, streamed.

`zipfile` writes the same, but its CRC-32 is slower than a fast disk. Like numpy, we give each
local header a zip64 field, and use no data descriptors, which DLIO's direct reader cannot walk.
"""

import struct
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from fastcrc import crc32

_LOCAL = struct.Struct("<4sHHHHHIIIHH")
_LOCAL_ZIP64 = struct.Struct("<HHQQ")
_CENTRAL = struct.Struct("<4sHHHHHHIIIHHHHHII")
_CENTRAL_ZIP64 = struct.Struct("<HHQQQ")
_END_ZIP64 = struct.Struct("<4sQHHIIQQQQ")
_LOCATOR = struct.Struct("<4sIQI")
END = struct.Struct("<4sHHHHIIH")
_CRC_OFFSET = 14
_VERSION = 45  # zip64
_DATE = 0x21  # 1980-01-01, so that a file's bytes never depend on when it was written
_TOO_BIG = 0xFFFFFFFF


@dataclass(frozen=True)
class Member:
    name: bytes
    size_bytes: int
    chunks: Iterable[bytes | memoryview]


def _local_header(member: Member) -> bytes:
    size, name = min(member.size_bytes, _TOO_BIG), member.name
    zip64 = _LOCAL_ZIP64.pack(1, 16, member.size_bytes, member.size_bytes)
    fixed = _LOCAL.pack(b"PK\3\4", _VERSION, 0, 0, 0, _DATE, 0, size, size, len(name), len(zip64))
    return fixed + name + zip64


def _directory(members: Sequence[Member], crcs: Sequence[int]) -> tuple[int, bytes]:
    """Where the central directory starts, and all the bytes from there on."""
    entries = bytearray()
    offset = 0
    for member, crc in zip(members, crcs, strict=True):
        size, start, zip64 = member.size_bytes, offset, b""
        if max(size, start) >= _TOO_BIG:
            size, start, zip64 = _TOO_BIG, _TOO_BIG, _CENTRAL_ZIP64.pack(1, 24, size, size, start)
        described = (_VERSION, _VERSION, 0, 0, 0, _DATE, crc, size, size)
        placed = (len(member.name), len(zip64), 0, 0, 0, 0, start)
        entries += _CENTRAL.pack(b"PK\1\2", *described, *placed) + member.name + zip64
        offset += len(_local_header(member)) + member.size_bytes
    counts = (len(members), len(members), len(entries))
    end = END.pack(b"PK\5\6", 0, 0, *counts, min(offset, _TOO_BIG), 0)
    if offset >= _TOO_BIG:
        end_zip64 = _END_ZIP64.pack(b"PK\6\6", 44, _VERSION, _VERSION, 0, 0, *counts, offset)
        end = end_zip64 + _LOCATOR.pack(b"PK\6\7", 0, offset + len(entries), 1) + end
    return offset, bytes(entries) + end


def file_bytes(members: Sequence[Member]) -> int:
    offset, directory = _directory(members, [0] * len(members))
    return offset + len(directory)


def write(file: BinaryIO, members: Sequence[Member]) -> None:
    starts, crcs = [], []
    for member in members:
        starts.append(file.tell())
        file.write(_local_header(member))
        crc = 0
        for chunk in member.chunks:
            crc = crc32.iso_hdlc(chunk, crc)
            file.write(chunk)
        crcs.append(crc)
    file.write(_directory(members, crcs)[1])
    for start, crc in zip(starts, crcs, strict=True):
        file.seek(start + _CRC_OFFSET)
        file.write(crc.to_bytes(4, "little"))


def check_end(tail: bytes | memoryview) -> None:
    """Raise unless these last bytes of a file close an archive."""
    if len(tail) < END.size or tail[-END.size :][:4] != b"PK\5\6":
        raise ValueError("it does not end with a zip directory")


def verify(file: BinaryIO) -> None:
    """Raise unless every member's checksum holds."""
    try:
        with zipfile.ZipFile(file) as archive:
            damaged = archive.testzip()
    except zipfile.BadZipFile as error:
        raise ValueError(str(error)) from None
    if damaged:
        raise ValueError(f"{damaged} has a wrong checksum")
