from seatrial.campaign.run.adapter.workflow import JOB_LOG, connect
from seatrial.campaign.run.batches import DONE
from seatrial.campaign.run.run_plan import PREFLIGHT
from seatrial.campaign.suites import suites
from seatrial.cli.closing import finish

# It reads the campaign, and adds the hooks that write the specs and show the verdict.
adapter = connect(workflow, config, DEFAULT_CAMPAIGN, finish)
needs, asks, command = adapter.needs, adapter.asks, adapter.command

RESULTS = adapter.results
MEASURE = command("measure $(dirname {output})/spec.json --out $(dirname {output})")


wildcard_constraints:
    case="[^/]+",
