"""What the rules judge: a state, perhaps an earlier one, and the site's options."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from seatrial.core.check.options import Options
from seatrial.core.check.table import RISE, Finding, Unread, found

Part = dict[str, Any]
Outcomes = Iterator[Finding | Unread]
_MOST_LISTED = 3


@dataclass(frozen=True)
class Evidence:
    state: dict[str, Any]
    options: Options
    before: dict[str, Any] | None

    def limit(self, name: str) -> float:
        return self.options.limit(name)

    @property
    def same_boot(self) -> dict[str, Any] | None:
        """The earlier state, unless the node has started again since."""
        before = self.before
        if before and before["boot"] == self.state["boot"]:
            return before if before["uptime_s"] <= self.state["uptime_s"] else None
        return None

    def was_read(self, *kinds: str) -> bool:
        """Whether an empty list in the state really means that there is nothing."""
        silent = {kind for kind, *_ in self.state["unanswered"] + self.state["failed"]}
        return not silent & {"reader", *kinds}

    def earlier(self, kind: str, part: Part) -> Part:
        """The very same part in this boot's earlier state. Empty if it was not there."""
        key = "bus_id" if kind == "gpus" else "part"
        for old in (self.same_boot or {}).get(kind) or ():
            ids = {old.get("uuid"), part.get("uuid")} - {None}
            if old[key] == part[key] and len(ids) < 2:
                return dict(old)
        return {}

    def best(self, kind: str, part: Part) -> dict[str, float]:
        """The most that its links have shown in this boot's earlier checks."""
        old = self.earlier(kind, part)
        shown = {
            "active": bool(old.get("active")),
            "rate_gbps": old["rate_gbps"] if old.get("active") else 0,
            "nvlinks": (old.get("nvlinks") or {}).get("up", 0),
            "xgmi_peers": old.get("xgmi_peers", 0),
        }
        return {key: max(x, old.get("best", {}).get(key, 0)) for key, x in shown.items()}

    def named(self, part: Part) -> Part:
        """A GPU that no longer answers keeps the serial number that it had."""
        return part | {"serial": part.get("serial") or self.earlier("gpus", part).get("serial")}

    def counters(self, kind: str, part: Part) -> Outcomes:
        """Judge each counter's rise if it was read before, and otherwise its total."""
        for check, reason in part.get("unread", {}).items():
            yield Unread(check, part["part"], reason)
        earlier = self.earlier(kind, part).get("counts", {})
        for check, counts in part.get("counts", {}).items():
            old = earlier.get(check, {})
            where = f", in {x}" if (x := part.get("where", {}).get(check)) else ""
            totals = {label: n for label, n in counts.items() if label not in old}
            if sum(totals.values()) > (limit := self.limit(check)):
                over = f", over the limit of {limit:,.12g}" if limit else ""
                yield found(check, part, f"has counted {_listed(totals)}{over}{where}")
            if sum((risen := rises(counts, old)).values()) > self.limit(check + RISE):
                text = f"counted {_listed(risen)} since the last check{where}"
                yield found(check, part, text, is_event=True)


def rises(counts: dict[str, int], earlier: dict[str, int]) -> dict[str, int]:
    """A counter that fell was cleared, so all that it holds is new."""
    return {x: n - earlier[x] if n >= earlier[x] else n for x, n in counts.items() if x in earlier}


def _listed(counts: dict[str, int]) -> str:
    labels = sorted(filter(counts.get, counts), key=lambda label: -counts[label])
    items = [f"{label} ({counts[label]:,})" for label in labels[:_MOST_LISTED]]
    if rest := sum(counts[label] for label in labels[_MOST_LISTED:]):
        items.append(f"others ({rest:,})")
    return ", ".join(items)
