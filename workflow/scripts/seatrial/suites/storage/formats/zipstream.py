"""Uncompressed zip archives, streamed.

`zipfile` writes the same, but its CRC-32 is slower than a fast disk. Like numpy, we give each
local header a zip64 field.
"""

import struct
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from fastcrc import crc32

START = b"PK\3\4"
_LOCAL = struct.Struct("<4sHHHHHIIIHH")
_LOCAL_ZIP64 = struct.Struct("<HHQQ")
_PADDING = struct.Struct("<2sH")
_DESCRIPTOR = struct.Struct("<4sIQQ")
_CENTRAL = struct.Struct("<4sHHHHHHIIIHHHHHII")
_CENTRAL_ZIP64 = struct.Struct("<HHQQQ")
_END_ZIP64 = struct.Struct("<4sQHHIIQQQQ")
_LOCATOR = struct.Struct("<4sIQI")
END = struct.Struct("<4sHHHHIIH")
_CRC_OFFSET = 14
_VERSION = 45  # zip64
_DATE = 0x21  # 1980-01-01, so that a file's bytes never depend on when it was written
_TOO_BIG = 0xFFFFFFFF
_HAS_DESCRIPTOR = 8

Chunk = bytes | memoryview


@dataclass(frozen=True)
class Member:
    name: bytes
    size_bytes: int
    chunks: Iterable[Chunk]
    alignment: int = 1  # of its data in the file
    # Whether a data descriptor after its data holds its checksum, which spares a seek back.
    # DLIO's direct reader cannot walk such an archive.
    has_descriptor: bool = False
    crc: Callable[[], int] | None = None  # None: it is computed from the chunks


@dataclass(frozen=True)
class Located:
    member: Member
    start: int
    header: bytes

    @property
    def data_start(self) -> int:
        return self.start + len(self.header)

    @property
    def stop(self) -> int:
        descriptor_bytes = _DESCRIPTOR.size if self.member.has_descriptor else 0
        return self.data_start + self.member.size_bytes + descriptor_bytes


def lay_out(members: Iterable[Member]) -> Iterator[Located]:
    start = 0
    for member in members:
        size, name = min(member.size_bytes, _TOO_BIG), member.name
        extra = _LOCAL_ZIP64.pack(1, 16, member.size_bytes, member.size_bytes)
        if member.alignment > 1:
            used = start + _LOCAL.size + len(name) + len(extra) + _PADDING.size
            padding = -used % member.alignment
            extra += _PADDING.pack(b"FB", padding) + bytes(padding)
        flags = _HAS_DESCRIPTOR if member.has_descriptor else 0
        described = (_VERSION, flags, 0, 0, _DATE, 0, size, size)
        header = _LOCAL.pack(START, *described, len(name), len(extra)) + name + extra
        yield (located := Located(member, start, header))
        start = located.stop


def _directory(members: Sequence[Located], crcs: Sequence[int]) -> bytes:
    """All the bytes after the last member."""
    entries = bytearray()
    for located, crc in zip(members, crcs, strict=True):
        member = located.member
        size, start, zip64 = member.size_bytes, located.start, b""
        if max(size, start) >= _TOO_BIG:
            size, start, zip64 = _TOO_BIG, _TOO_BIG, _CENTRAL_ZIP64.pack(1, 24, size, size, start)
        flags = _HAS_DESCRIPTOR if member.has_descriptor else 0
        described = (_VERSION, _VERSION, flags, 0, 0, _DATE, crc, size, size)
        where = (len(member.name), len(zip64), 0, 0, 0, 0, start)
        entries += _CENTRAL.pack(b"PK\1\2", *described, *where) + member.name + zip64
    offset, counts = members[-1].stop, (len(members), len(members), len(entries))
    end = END.pack(b"PK\5\6", 0, 0, *counts, min(offset, _TOO_BIG), 0)
    if offset >= _TOO_BIG:
        end_zip64 = _END_ZIP64.pack(b"PK\6\6", 44, _VERSION, _VERSION, 0, 0, *counts, offset)
        end = end_zip64 + _LOCATOR.pack(b"PK\6\7", 0, offset + len(entries), 1) + end
    return bytes(entries) + end


def file_bytes(members: Iterable[Member]) -> int:
    located = list(lay_out(members))
    return located[-1].stop + len(_directory(located, [0] * len(located)))


def send(write: Callable[[Chunk], object], members: Iterable[Member]) -> list[tuple[Located, int]]:
    """Write without seeking, which leaves the headers' checksums at 0. Return the checksums."""
    located, crcs = list(lay_out(members)), []
    for one in located:
        write(one.header)
        crc, member = 0, one.member
        for chunk in member.chunks:
            if not member.crc:
                crc = crc32.iso_hdlc(chunk, crc)
            write(chunk)
        if member.crc:
            crc = member.crc()
        if member.has_descriptor:
            write(_DESCRIPTOR.pack(b"PK\7\x08", crc, member.size_bytes, member.size_bytes))
        crcs.append(crc)
    write(_directory(located, crcs))
    return list(zip(located, crcs, strict=True))


def write(file: BinaryIO, members: Iterable[Member]) -> None:
    for located, crc in send(file.write, members):
        file.seek(located.start + _CRC_OFFSET)
        file.write(crc.to_bytes(4, "little"))


def check_end(tail: Chunk) -> None:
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
