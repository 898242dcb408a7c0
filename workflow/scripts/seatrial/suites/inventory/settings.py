"""What every node should have, and what a node lacks of it."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field

from seatrial.core.config.settings import Memory, Settings
from seatrial.core.config.units import MIB, format_bytes
from seatrial.core.system.rail_choice import Choice, choose, missing_rails

# The firmware and the kernel reserve about 1.6% of memory. One missing DIMM of 32 is 3.1% more.
_HIDDEN_SHARE, _HIDDEN_BYTES = 0.025, 512 * MIB


def _as_gbps(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([Gg](b/s|b/sec|bps|bit/s)?)?", value.strip())
    if not match:
        raise ValueError(f"'{value}' is not a link's rate in gigabits; write it like 400 Gb/s")
    return match[1]


Gbps = Annotated[float, Field(gt=0), BeforeValidator(_as_gbps, json_schema_input_type=float | str)]


class Expect(Settings):
    gpus: int | None = Field(None, ge=0, description="GPUs, at least.")
    gpu_model: str | None = Field(
        None, min_length=1, description="Words in the name of every GPU, such as `H100`."
    )
    memory: Memory | None = Field(
        None, description="Installed memory. Linux may see up to 2.5% and 512 MiB less."
    )
    rdma_ports: int | None = Field(
        None, ge=0, description="Active compute rails, at least. See `cluster.rails`."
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
        choice = choose(facts["rdma_ports"], rails)
        # A rail is known by the GPU next to it, so a lost GPU must not count as a lost port too.
        lost_gpus = 0 if rails else max((self.gpus or 0) - len(facts["gpus"]), 0)
        excused = min(lost_gpus, len(choice.left_out))
        lacks = "; ".join([*self._lacks(facts), *self._lacks_ports(choice, excused)])
        sentences = [
            missing_rails(node, choice, facts.get("interfaces", ())),
            lacks and f"{node} lacks what cluster.expect names: {lacks}.",
        ]
        return " ".join(filter(None, sentences))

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

    def _lacks_ports(self, choice: Choice, excused: int) -> Iterator[str]:
        """Only rails count, or a storage port would make up for one that is down."""
        rate, rails = self.rdma_rate or 0, choice.rails
        bad = [port for port in rails if not port["active"] or port["rate_gbps"] < rate]
        wanted = self.rdma_ports or (max(len(rails), 1) if rate else 0)
        if (good := len(rails) - len(bad)) + (0 if bad else excused) >= wanted:
            return
        states = [
            f"{x['name']} " + (f"runs at {x['rate_gbps']:g} Gb/s" if x["active"] else "is down")
            for x in bad
        ]
        if len(rails) + len(choice.missing) < wanted and choice.left_out:
            others = ", ".join(choice.left_out)
            states.append(f"not counted as rails: {others}; cluster.rails can name them")
        kind = "active RDMA ports" + (f" of {rate:g} Gb/s" if rate else "")
        yield f"it has {good} {kind}, not {wanted}" + (f" ({', '.join(states)})" if states else "")


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", name.lower()))
