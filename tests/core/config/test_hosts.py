import itertools

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from seatrial.core.config.hosts import deal, fold, fold_for_slurm, parse_hosts


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("gpu[08-10]", {"gpu08": None, "gpu09": None, "gpu10": None}),
        ("b,a", {"b": None, "a": None}),
        (" b\t a;c , b\r\n", {"b": None, "a": None, "c": None}),
        ("n[1, 3]:8 10.0.0.1:2", {"n1": 8, "n3": 8, "10.0.0.1": 2}),
        ("n[10-11,02] m max_slots=4", {"n10": None, "n11": None, "n02": None, "m": 4}),
        ("r[1-2]n[1-2]", dict.fromkeys(["r1n1", "r1n2", "r2n1", "r2n2"])),
        ("# rack\na.example slots=4 max_slots=8\n\nb SLOTS = 2 # new", {"a.example": 4, "b": 2}),
    ],
)
def test_hosts_are_read_as_written_and_in_order(text, hosts):
    assert list(parse_hosts(text).items()) == list(hosts.items())


@pytest.mark.parametrize(
    "text",
    [
        *("$(id)", "`id`", "'a'", '"a b"', "-oProxyCommand", "a!b", "@group", "*", "../a", "é"),
        *("a:0", "a:x", "a:1 a:2", "n[1-", "n[3-1]", "n[]", "a" * 81),
        *("a 8", "a,8", "n[1 2]", "n[1,]", "n[1-99999999999]", "a[1-999]b[1-999]"),
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match=r"host|slots|range"):
        parse_hosts(text)


@given(st.sets(st.from_regex(r"[a-c]{1,2}-?[0-9]{0,3}(n[0-9])?", fullmatch=True), max_size=20))
def test_the_short_form_reads_back(names):
    assert set(parse_hosts(fold(names))) == names


@given(st.integers(1, 60), st.lists(st.none() | st.integers(1, 9), min_size=1, max_size=7))
def test_ranks_are_dealt_as_cards_are(ranks, slots):
    assume(None in slots or sum(slots) >= ranks)
    counts = [0] * len(slots)
    for host in itertools.cycle(range(len(slots))):
        if sum(counts) == ranks:
            break
        counts[host] += counts[host] != slots[host]
    assert deal(ranks, slots) == counts


def test_a_repeated_range_counts_once_and_overlapping_ones_in_full():
    assert len(parse_hosts("a[1-5000] " * 1000)) == 5000
    with pytest.raises(ValueError, match="more than 100,000"):
        parse_hosts(" ".join(f"a[{first}-50000]" for first in range(1000)))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("n1 n2 n3 n5", "n[1-3,5]"),
        ("n1-ib n2-ib", "n1-ib,n2-ib"),
        ("n1.site.org n2.site.org", "n1.site.org,n2.site.org"),
        ("r1n01 r1n02 r2n01 r2n02", "r1n[01-02],r2n[01-02]"),
    ],
)
def test_for_slurm_a_range_only_ends_a_name(names, expected):
    assert fold_for_slurm(names.split()) == expected
