"""The error counters of GPUs and rails that the burn-in gives as metrics."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from seatrial.core.check import xids
from seatrial.core.check.rdma import CEILINGS
from seatrial.core.system.rail_choice import choose

Counts = dict[str, int]  # A counter that cannot be read is absent, and never zero.
_ECC = {"ecc_corrected": "ecc-corrected", "ecc_uncorrected": "ecc-uncorrected"}
_WAIT_S = 5


def counts_in(
    state: Mapping[str, Any], parts: Mapping[str, str], rails: Sequence[str]
) -> dict[str, Counts]:
    """By part, from a state of the health check. `parts` has torch's name for each bus id."""
    found = {}
    for gpu in (x for x in state["gpus"] if x["bus_id"] in parts):
        own = {name: gpu.get("counts", {}).get(check) for name, check in _ECC.items()}
        found[parts[gpu["bus_id"]]] = {name: sum(x.values()) for name, x in own.items() if x}
    for port in choose(state["ports"], rails).rails:
        counts = (x for check in port.get("counts", {}).values() for x in check.items())
        found[port["name"]] = {name: count for name, count in counts if name in CEILINGS}
    return found


@contextmanager
def raised_xids() -> Iterator[dict[str, Counter[int]]]:
    """Yields a dict that, on exit, holds the codes by bus id, for each GPU that can be watched."""
    raised: dict[str, Counter[int]] = {}
    is_listening, has_ended = threading.Event(), threading.Event()

    def on_ready(bus_ids: list[str]) -> None:
        raised.update({bus_id: Counter() for bus_id in bus_ids})
        is_listening.set()

    def on_xid(bus_id: str, code: int) -> None:
        raised.setdefault(bus_id, Counter())[code] += 1

    arguments = on_xid, has_ended.is_set, on_ready
    (listener := threading.Thread(target=xids.watch, args=arguments, daemon=True)).start()
    is_listening.wait(_WAIT_S)
    try:
        yield raised
    finally:
        has_ended.set()
        listener.join(_WAIT_S)
