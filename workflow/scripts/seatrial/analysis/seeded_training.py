"""Findings from the seeded training, but for its wrong results, which are on the record."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.findings import Finding
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted
from seatrial.core.health import Remedy
from seatrial.core.seeded_comparison import Member, Peers

_MOST_CHARACTERS = 200  # of a list of nodes in a sentence


def findings(results: CampaignResults, on_record: Iterable[Finding]) -> Iterator[Finding]:
    """None of these rejects, and none lets the verdict accept."""
    recorded = {(x.node, x.part) for x in on_record if x.kind == "wrong result"}
    for peers in results.seeded:
        if not (peers.usual and peers.usual.has_learned):
            yield _of_group(results, peers)
        for member in peers.odd:
            text, due = peers.evidence(member), peers.to_confirm(member)
            if due:
                why = "that takes two more readings, within the time that `confirm` allows"
                why = why if results.plan.acceptance.confirm_s else "`confirm` is off"
                text += f" It is not confirmed: {why}."
                yield _of_device(member, text, "measure again", due)
            elif not peers.is_alone(member):
                text += " Another device gives the very same bits, so the cause is their set-up."
                yield _of_device(member, text, "check the set-up", [])
            elif peers.may_be_software(member):
                text += " Too many nodes differ now and then to rule out their software."
                yield _of_device(member, text, "measure again", [])
            elif (member.node, member.part) not in recorded:
                text += " The fault was cleared, but this result stands until `seatrial retest`."
                yield _of_device(member, text, "measure again", [])


def _of_device(member: Member, text: str, remedy: Remedy, due: list[Member]) -> Finding:
    return Finding(
        *("disagreement", member.node, text, member.case, remedy, member.part),
        is_serious=True,
        to_repeat=tuple(dict.fromkeys(x.case for x in due)),
    )


def _of_group(results: CampaignResults, peers: Peers) -> Finding:
    nodes, count = fold(peers.nodes), len(peers.members)
    source = results.by_folder[peers.members[0].case].spec.family_folder
    finding = Finding(
        "disagreement", "", "", source, "check the set-up", is_serious=True, about=nodes
    )
    if peers.usual:
        text = (
            f"did not learn, as its loss went {peers.usual.course}. So equal results prove nothing."
        )
    elif not peers.is_deterministic:
        text = (
            f"differs from run to run on {len(peers.varying):,} of {counted(count, 'device')}, on "
            f"{_nodes(peers.varying)}. Their software may not be deterministic, so no device is "
            "blamed."
        )
    else:
        ((best, _),) = peers.support.most_common(1)
        others = [member for member in peers.members if member.digests != {best}]
        why = "That singles out none of them"
        if 2 * len(others) < count:
            why = f"The {len(others):,} odd ones, on {_nodes(others)}, are too many for faults"
        text = (
            f"gave {len(peers.support):,} different results on {count:,} devices. {why}, so no "
            "device is blamed."
        )
        if due := [member.case for member in peers.members if not member.was_read_again]:
            finding = replace(finding, remedy="measure again", to_repeat=tuple(dict.fromkeys(due)))
    return replace(finding, text=f"The seeded training on {_nodes(peers.members)} {text}")


def remarks(results: CampaignResults) -> Iterator[str]:
    """Other software takes a node out of the comparison, which must not pass in silence."""
    groups = results.seeded
    is_one_node = len({node for peers in groups for node in peers.nodes}) == 1
    apart = [x for x in groups if not x.members[1:] or (len(x.nodes) == 1 and not is_one_node)]
    if not apart:
        return
    members, last = [member for peers in apart for member in peers.members], apart[-1]
    text = (
        f"The seeded training of {counted(len(members), 'device')} on {_nodes(members)} was "
        "compared with no other node's, so a fault that gives the same bits in all of a node's "
        "runs would not show."
    )
    if unlike := [_differences(last, peers) for peers in groups if peers is not last]:
        nearest = min(unlike, key=lambda names: ("device" in names, len(names)))
        names = "device" if "device" in nearest else ", ".join(nearest)
        text += f" {last.members[0].label} differs from the others in: {names}."
    yield text


def _differences(peers: Peers, other: Peers) -> list[str]:
    """What sets one group's stack apart from another's."""
    return sorted({name for name, _ in peers.stack.items() ^ other.stack.items()})


def _nodes(members: Iterable[Member]) -> str:
    nodes = {member.node for member in members}
    return names if len(names := fold(nodes)) <= _MOST_CHARACTERS else f"{len(nodes):,} nodes"
