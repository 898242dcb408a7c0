"""What every node should have, and what a node lacks of it."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field

from seatrial.core.config.settings import Memory, Settings
from seatrial.core.config.units import MIB, counted, format_bytes
from seatrial.core.system.rail_choice import Choice, choose, missing_rails, unused

# The firmware and the kernel reserve about 1.6% of memory. One missing DIMM of 32 is 3.1% more.
_HIDDEN_SHARE, _HIDDEN_BYTES = 0.025, 512 * MIB
_SMALLER_SETS, _FULL_SET = (1, 2, 4), 8  # the numbers of rails with which nodes are built


def _as_gbps(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([Gg](b/s|b/sec|bps|bit/s)?)?", value.strip())
    if not match:
        raise ValueError(f"'{value}' is not a link's rate in gigabits; write it like 400 Gb/s")
    return match[1]


Gbps = Annotated[float, Field(gt=0), BeforeValidator(_as_gbps, json_schema_input_type=float | str)]


class Expect(Settings):
    gpus: int | None = Field(None, ge=0, description="The least number of GPUs.")
    gpu_model: str | None = Field(
        None, min_length=1, description="Words in the name of every GPU, such as `H100`."
    )
    memory: Memory | None = Field(
        None, description="Installed memory. Linux may see up to 2.5% and 512 MiB less."
    )
    rdma_ports: int | None = Field(
        None,
        ge=0,
        description="The least number of active RDMA ports. Ports that are no compute rail count "
        "only if every rail is up.",
    )
    rdma_rate: Gbps | None = Field(
        None, description="The minimum rate of those ports, such as `400 Gb/s`."
    )

    def laid_over(self, under: Self) -> Self:
        """With 0 GPUs or 0 ports, the model or the rate in `under` no longer applies."""
        changes = self.model_dump(exclude_none=True)
        for count, kind in (("gpus", "gpu_model"), ("rdma_ports", "rdma_rate")):
            if changes.get(count) == 0:
                changes[count] = None
                changes.setdefault(kind, None)
        return under.model_copy(update=changes)

    def shortfall(self, node: str, facts: dict[str, Any], rails: Sequence[str] = ()) -> str:
        """What the node lacks, as a message; empty if nothing. `rails` is `cluster.rails`."""
        lacks = "; ".join([*self._lacks(facts), *self._lacks_ports(facts, rails)])
        sentences = [
            missing_rails(node, choose(facts["rdma_ports"], rails), facts.get("interfaces", ())),
            lacks and f"{node} lacks what cluster.expect names: {lacks}.",
        ]
        return " ".join(filter(None, sentences))

    def doubts(self, facts: dict[str, Any], rails: Sequence[str] = ()) -> Iterator[str]:
        """How `rdma_ports` was read, where it differs from the number of rails that were found."""
        if rails or not self.rdma_ports:
            return
        start, ports = f"cluster.expect.rdma_ports is {self.rdma_ports}", facts["rdma_ports"]
        if (found := len(choose(ports).rails)) < self.rdma_ports:
            yield (
                f"{start}, and the node has {counted(found, 'compute rail')}, so its other ports "
                "were counted too. If a rail is missing, name them all in cluster.rails."
            )
        elif idle := unused(ports, (), self.rdma_ports):
            yield f"{start}, so these ports without a link count as unused: {', '.join(idle)}."

    def _lacks(self, facts: dict[str, Any]) -> Iterator[str]:
        models = [gpu["model"] for gpu in facts["gpus"]]
        if len(models) < (gpus := self.gpus or (1 if self.gpu_model else 0)):
            yield f"it has {len(models)} GPUs, not {gpus}"
        # Whole words, so that an L40S does not pass for an L4.
        wanted = _words(self.gpu_model or "")
        if others := sorted({model for model in models if not wanted <= _words(model)}):
            yield f"it has {' and '.join(others)}, not {self.gpu_model}"
        seen_bytes = facts["memory_bytes"]
        if self.memory and seen_bytes < self.memory * (1 - _HIDDEN_SHARE) - _HIDDEN_BYTES:
            has, wants = (format_bytes(x, binary=True) for x in (seen_bytes, self.memory))
            yield f"it has {has} of memory, not {wants}"

    def _lacks_ports(self, facts: dict[str, Any], names: Sequence[str]) -> Iterator[str]:
        """No other port makes up for a rail. But a count may include the ports beyond the rails."""
        choice, rate = choose(facts["rdma_ports"], names), self.rdma_rate or 0
        usable = [x for x in facts["rdma_ports"] if x["active"] and x["rate_gbps"] >= rate]
        rails, bad = choice.rails, [port for port in choice.rails if port not in usable]
        wanted = self.rdma_ports or (max(len(rails), 1) if rate else 0)
        are_whole = not bad and bool(names or self._has_every_rail(choice, facts["gpus"]))
        if (good := len(usable) if are_whole else len(rails) - len(bad)) >= wanted:
            return
        states = [
            f"{x['name']} " + (f"runs at {x['rate_gbps']:g} Gb/s" if x["active"] else "is down")
            for x in (facts["rdma_ports"] if are_whole else bad)
            if x not in usable
        ]
        if not (are_whole or bad) and choice.left_out:
            others = ", ".join(choice.left_out)
            states.append(f"not counted as rails: {others}; cluster.rails can name them")
        kind = "active RDMA ports" + (f" of {rate:g} Gb/s" if rate else "")
        yield f"it has {good} {kind}, not {wanted}" + (f" ({', '.join(states)})" if states else "")

    def _has_every_rail(self, choice: Choice, gpus: Sequence[dict[str, Any]]) -> bool:
        """Whether the rails that were found are a full set, so that none seems to have vanished."""
        # A rail is known by the GPU next to it, so a lost GPU must not count as a lost port too.
        count = len(choice.rails) + max((self.gpus or 0) - len(gpus), 0)
        if count == self.gpus or (count >= _FULL_SET and count % 2 == 0):
            return bool(choice.rails)
        near = {gpu for port in choice.rails for gpu in port.get("near_gpus", ())}
        is_one_sided = 0 < len(near) < len(gpus) and (self.rdma_ports or 0) >= len(gpus) > 2
        return count in _SMALLER_SETS and not is_one_sided


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", name.lower()))
