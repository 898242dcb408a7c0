"""Which nodes a campaign has, and the group and the rack of each."""

from collections.abc import Callable, Collection, Mapping

from seatrial.campaign.cluster import ClusterSettings
from seatrial.core.config.hosts import Slots, fold
from seatrial.core.config.settings import nearest
from seatrial.core.errors import SeatrialError
from seatrial.core.groups import grouped
from seatrial.core.system.machine import node_name

NodesByName = dict[str, tuple[str, ...]]
# The nodes of a group's partition, by the group's name. The empty name stands for no group.
PartitionNodes = Callable[[str], tuple[str, ...]]


def nodes_and_groups(
    cluster: ClusterSettings, in_partition: PartitionNodes | None
) -> tuple[Slots, NodesByName]:
    """Both with the excluded nodes. `in_partition` is None without SLURM."""
    if not cluster.groups:
        listed = cluster.nodes or dict.fromkeys(in_partition("") if in_partition else [node_name()])
        return listed, {}
    members = {name: _members(cluster, name, in_partition) for name in cluster.groups}
    _check_apart("cluster.groups", members)
    in_groups = {node: slots for nodes in members.values() for node, slots in nodes.items()}
    listed = cluster.nodes or in_groups
    if strays := [node for node in listed if node not in in_groups]:
        raise SeatrialError(
            f"cluster.nodes names {fold(strays)}, which no group of cluster.groups holds. Put "
            "every node in one group."
        )
    return (
        {x: min(filter(None, (slots, in_groups[x])), default=None) for x, slots in listed.items()},
        {name: tuple(x for x in listed if x in nodes) for name, nodes in members.items()},
    )


def within(
    held: tuple[str, ...], cluster: ClusterSettings, in_partition: PartitionNodes | None
) -> tuple[Slots, NodesByName]:
    """As `nodes_and_groups`, where an allocation's nodes stand in for those of a partition."""
    own = {*held, *(cluster.exclude or ())}

    def default_nodes(group: str) -> tuple[str, ...]:
        if group and in_partition and cluster.groups[group].partition:
            return tuple(node for node in in_partition(group) if node in own)
        return tuple(dict.fromkeys((*held, *(cluster.exclude or ()))))

    return nodes_and_groups(cluster, default_nodes)


def _members(cluster: ClusterSettings, name: str, in_partition: PartitionNodes | None) -> Slots:
    key = f"cluster.groups.{name}"
    if nodes := cluster.groups[name].nodes:
        check_known(key, nodes, cluster.nodes or nodes)
        return nodes
    if not in_partition:
        raise SeatrialError(f"{key} lists no nodes. Only under SLURM does it get its partition's.")
    if held := [x for x in in_partition(name) if not cluster.nodes or x in cluster.nodes]:
        return dict.fromkeys(held)
    raise SeatrialError(
        f"{key} has no nodes: its partition holds none of the campaign's. Correct its partition, "
        "or remove the group."
    )


def listed_racks(racks: Mapping[str, Slots], nodes: Collection[str]) -> NodesByName:
    for name, members in racks.items():
        check_known(f"cluster.racks.{name}", members, nodes)
    _check_apart("cluster.racks", racks)
    return {name: tuple(members) for name, members in racks.items()}


def racks_from(leaves: Mapping[str, Collection[str]], nodes: Collection[str]) -> NodesByName:
    """The nodes under each leaf switch. One leaf tells no nodes apart, and so gives no rack.

    A node with several rails may be under several leaves. The smallest has it, or else the first.
    """
    leaf_of: dict[str, str] = {}
    for name in sorted(leaves, key=lambda name: len(leaves[name])):
        for node in leaves[name]:
            leaf_of.setdefault(node, name)
    racks = grouped((node for node in nodes if node in leaf_of), leaf_of.__getitem__)
    return {name: tuple(members) for name, members in racks.items()} if len(racks) > 1 else {}


def check_known(key: str, named: Collection[str], nodes: Collection[str]) -> None:
    if unknown := [node for node in named if node not in nodes]:
        raise SeatrialError(
            f"{key} names {fold(unknown)}, which the campaign's nodes do not include; the nearest "
            f"is {nearest(unknown[0], [*nodes, ''])}."
        )


def _check_apart(key: str, members: Mapping[str, Slots]) -> None:
    owners: dict[str, str] = {}
    for name, nodes in members.items():
        for node in nodes:
            if (other := owners.setdefault(node, name)) != name:
                shared = fold(x for x in nodes if x in members[other])
                raise SeatrialError(
                    f"{key}: {other} and {name} both hold {shared}. List each node in only one."
                )
