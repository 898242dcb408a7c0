import os
import random

from seatrial.suites.storage.dataset.output import Output


def test_any_pieces_go_out_in_aligned_calls_even_if_a_call_is_cut_short(tmp_path, monkeypatch):
    def cut_short(descriptor, parts):
        data = b"".join(parts)
        ends.append(os.lseek(descriptor, 0, os.SEEK_CUR) + len(data))
        return os.write(descriptor, data[: rng.randint(1, len(data) + 50)])

    rng, ends = random.Random(0), []
    monkeypatch.setattr(os, "writev", cut_short)
    pieces = [rng.randbytes(rng.choice([0, 3, 63, 64, 200])) for _ in range(300)]
    with Output(str(path := tmp_path / "file"), "xb", memoryview(bytearray(64))) as output:
        for piece in pieces:
            output.write(piece)
        assert {end % 64 for end in ends} == {0}
        output.seek(5)
        output.write(b"crc")
        output.drain()
    whole = b"".join(pieces)
    assert path.read_bytes() == whole[:5] + b"crc" + whole[8:]
