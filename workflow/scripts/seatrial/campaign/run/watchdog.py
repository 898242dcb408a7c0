"""Why a SLURM job would wait for ever."""

import re
from collections.abc import Mapping

from seatrial.core.execution import slurm

# A controller that has just come back marks healthy nodes as not responding, until it pings them.
UNRESPONSIVE_S = 60
EXCLUDE = "To go on without a node, add it to cluster.exclude."
# The reasons, in squeue's words, for which a job stays pending however long it waits. Limits on
# a user, an account or a group of jobs are not among them: they lift as other jobs end.
_FINAL_REASON = re.compile(
    r"BadConstraints|DependencyNeverSatisfied|Invalid(Account|QOS)|MaxMemPerLimit"
    r"|Partition(Config|NodeLimit|TimeLimit)|Reservation(Deleted|Invalid)"
    r"|(Assoc|QOS)Max\w+Per(Job|Node)|QOSMin|(Account|QOS)NotAllowed"
    # In place of those last two, squeue prints a sentence.
    r"|not permitted to use this partition|can't use this partition"
)


def is_final(reason: str) -> bool:
    return bool(_FINAL_REASON.search(reason))


def node_faults(nodes: Mapping[str, slurm.Node], unresponsive_s: float) -> dict[str, str]:
    """`unresponsive_s` is how long some of these nodes have not been responding."""
    has_waited = unresponsive_s > UNRESPONSIVE_S
    return {x: y.fault for x, y in nodes.items() if y.fault and (has_waited or not y.may_return)}
