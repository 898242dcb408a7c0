"""Find the slips in a campaign's criteria as it is planned, and not after days of measuring."""

from collections.abc import Sequence

from seatrial.campaign.settings import Campaign
from seatrial.core.config.settings import nearest
from seatrial.core.errors import SeatrialError
from seatrial.core.plan import Case


def check_criteria(campaign: Campaign, cases: Sequence[Case]) -> None:
    planned = {x for case in cases for x in (case.spec.benchmark, case.spec.suite)}
    for number, criterion in enumerate(campaign.accept):
        if (name := criterion.benchmark) and name.lower() not in planned:
            raise SeatrialError(
                f"accept[{number}]: the campaign runs no benchmark '{name}'; the nearest is "
                f"'{nearest(name, planned)}'."
            )
