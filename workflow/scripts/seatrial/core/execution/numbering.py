"""Which rank of a case is which of the launcher's processes."""

from collections import Counter
from collections.abc import Sequence

from seatrial.core.spec import Spec


def numbering(spec: Spec, hosts: Sequence[str], *, packed: bool) -> list[int]:
    """The launcher's number for each of our ranks. `hosts` holds the host of each process.

    Launchers place ranks in blocks, and ours go round the hosts in turn unless they are `packed`
    or have slots. The first ranks of a checkpoint write the most, and must not share a few hosts.
    """
    if packed:  # The user's flags for the launcher may choose the order of an MPI benchmark.
        return list(range(len(hosts)))
    turns, seen = [], Counter[str]()
    for host in hosts:
        turns.append(seen[host])
        seen[host] += 1
    # Only uneven shares are given to a launcher in an order that is not the spec's.
    nodes = seen if len(set(seen.values())) == 1 else spec.nodes
    position = {node: index for index, node in enumerate(nodes)}
    if spec.shares:
        return sorted(range(len(hosts)), key=lambda x: position[hosts[x]])
    return sorted(range(len(hosts)), key=lambda x: (turns[x], position[hosts[x]]))
