import pytest

from seatrial.analysis.conditions import in_words


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("size_bytes", 256 * 2**20, "size 256 MiB"),
        ("size_bytes", 256 * 2**20 + 1, "size 268,435,457 B"),
        ("buffer_bytes", 4 * 10**9, "buffer 4 GB"),
        ("size_bytes", 0, "size 0 B"),
        ("size_bytes", "all", "size bytes all"),
        ("side", 16384, "matrix side 16,384"),
        ("seconds", 0.5, "duration 0.5 s"),
        ("file_system", "made_up", "file system made_up"),
        ("direct", True, "direct True"),
    ],
)
def test_a_condition_reads_in_words_and_is_not_rounded(key, value, words):
    assert in_words(key, value) == words
