"""What a campaign's health checks last found on each node. Only the driver writes it.

Faults of the hardware are not here, but on the record of faults.
"""

from datetime import datetime
from pathlib import Path

from pydantic import Field

from seatrial.core.document import Document, Record
from seatrial.core.health import HealthWarning

HEALTH = "health.json"


class Event(Record):
    """A counter that rose, or an entry in the kernel's log. No later check finds it again."""

    time: datetime
    warning: HealthWarning


class NodeHealth(Record):
    standing: tuple[HealthWarning, ...] = ()  # what held at the last check
    events: tuple[Event, ...] = ()  # since the last retest
    unread: tuple[str, ...] = ()
    is_due: bool = False  # whether a case may have run since the last check


class CampaignHealth(Document):
    nodes: dict[str, NodeHealth] = Field(default_factory=dict)
    skipped: tuple[str, ...] = ()
    limits: dict[str, float] = Field(default_factory=dict)  # those that the campaign changed


def read_health(campaign_dir: Path) -> CampaignHealth:
    """Empty for the results of a release that made no checks."""
    try:
        return CampaignHealth.load(campaign_dir / HEALTH)
    except FileNotFoundError:
        return CampaignHealth()
