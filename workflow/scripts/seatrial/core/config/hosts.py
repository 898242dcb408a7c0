"""Host lists as people write them, and how ranks are dealt to the hosts."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

from seatrial.core.groups import grouped

MOST_HOSTS = 100_000
Slots = dict[str, int | None]  # hosts in the order given, with the most ranks that each may run

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,79}")
# None of NodeSet's operators, and no groups: it resolves those by running commands.
_ITEM = re.compile(r"(?P<names>(?:[\w.-]|\[[\d,-]+\])+)(?::(?P<slots>[1-9]\d{0,5}))?", re.ASCII)


def parse_hosts(text: str) -> Slots:
    """`gpu[01-64]`, `a,b`, `a b`, `a:8` and the lines of a host file, with `slots=8` or `#`."""
    hosts: Slots = {}
    listed = 0  # Ranges that overlap count in full, or a few kilobytes of them would take minutes.
    for item in dict.fromkeys(_items(text)):
        if not (match := _ITEM.fullmatch(item)):
            raise ValueError(
                f"'{item[:100]}' is not a host. Write them like gpu01, gpu[01-64] or gpu01:8, with "
                "letters, digits, '_', '.' and '-' alone"
            )
        slots = int(match["slots"]) if match["slots"] else None
        listed += len(names := _expanded(match["names"], MOST_HOSTS - listed))
        for name in names:
            if hosts.setdefault(name, slots) != slots:
                raise ValueError(f"{name} is listed twice, with different slots")
    return hosts


def _items(text: str) -> list[str]:
    text = " ".join(" ".join(line.partition("#")[0].split()) for line in text.splitlines())
    slots = r" (?:max[-_])?slots ?= ?"
    text = re.sub(rf"{slots}(\d+)(?:{slots}\d+)?", r":\1", text, flags=re.IGNORECASE)
    text = re.sub(r"\[[^\[\]]*\]", lambda ranges: re.sub(r" ?([][,-]) ?", r"\1", ranges[0]), text)
    return re.findall(r"(?:\[[^\[\]]*\]|[^ ,;])+", text)


def _expanded(pattern: str, most: int) -> list[str]:
    # Counted first: NodeSet would build a billion names before it could be asked.
    sizes = (
        sum(abs(int(last or first) - int(first)) + 1 for first, last in ranges)
        for group in re.findall(r"\[(.*?)\]", pattern)
        for ranges in [re.findall(r"(\d{1,20})(?:-(\d{1,20}))?", group)]
    )
    if math.prod(sizes) > most:
        raise ValueError(f"more than {MOST_HOSTS:,} hosts are listed")
    try:
        # Range by range, because NodeSet would sort them.
        choices = [
            [name for x in part.split(",") for name in NodeSet(f"[{x}]", resolver=RESOLVER_NOGROUP)]
            if position % 2
            else [part]
            for position, part in enumerate(re.split(r"[][]", pattern))
        ]
    except NodeSetException as error:
        raise ValueError(f"'{pattern[:100]}' has a wrong range: {error}") from None
    names = ["".join(parts) for parts in itertools.product(*choices)]
    for name in names:
        if name.isdigit():
            raise ValueError(f"'{name}' is not a host. Slots are written like gpu01:8")
        if not _NAME.fullmatch(name):
            raise ValueError(f"'{name[:100]}' is too long for a host, or starts with '.' or '-'")
    return names


def fold(names: Iterable[str]) -> str:
    """The short form, for people to read."""
    return str(NodeSet.fromlist(list(names), resolver=RESOLVER_NOGROUP))


def fold_for_slurm(names: Iterable[str]) -> str:
    """SLURM 22.05 takes a range only at the end of a name, and so refuses node[1-2]-ib."""
    stems = grouped(dict.fromkeys(names), lambda name: name.rstrip("0123456789"))
    return ",".join(fold(alike) if alike[1:] else alike[0] for alike in stems.values())


def deal(ranks: int, slots: Sequence[int | None]) -> list[int]:
    """How many ranks each host gets, when they are dealt round-robin to hosts with a free slot."""
    limits = [limit or ranks for limit in slots]
    if sum(limits) < ranks:
        raise ValueError(f"{ranks:,} ranks do not fit in the {sum(limits):,} slots of the hosts")
    counts = [0] * len(limits)
    while left := ranks - sum(counts):
        free = [i for i, limit in enumerate(limits) if counts[i] < limit]
        rounds = max(min(left // len(free), *(limits[i] - counts[i] for i in free)), 1)
        for index in free[:left]:
            counts[index] += rounds
    return counts


def groups(nodes: tuple[str, ...], size: int) -> dict[str, tuple[str, ...]]:
    """Two divisions that cross, so that a slow node is what its two slow groups have in common.

    The last group of each is filled up from the first, so that all compare.
    """
    if size == 1:
        return {node: (node,) for node in nodes}
    if size == len(nodes):
        return {f"{size}nodes": nodes}
    crossed = tuple(node for start in range(size) for node in nodes[start::size])
    found: dict[frozenset[str], tuple[str, tuple[str, ...]]] = {}
    for letter, order in (("a", nodes), ("b", crossed)):
        for number, start in enumerate(range(0, len(nodes), size), start=1):
            group = (order + order[:size])[start : start + size]
            found.setdefault(frozenset(group), (f"{size}nodes-{letter}{number}", group))
    return dict(found.values())
