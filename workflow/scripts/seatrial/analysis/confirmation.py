"""Choose the cases to measure again, within the campaign's budget."""

from seatrial.analysis.campaign import CampaignResults
from seatrial.analysis.verdict import judge
from seatrial.core.confirmation import Suspected


def suspected(results: CampaignResults) -> Suspected:
    findings = judge(results).findings
    return Suspected(
        cases={x.source: x.text for x in findings if x.kind in ("criterion", "outlier")}
    )
