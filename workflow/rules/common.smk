import shlex
import sys
from contextlib import contextmanager

from snakemake.settings.types import RerunTrigger

from seatrial.campaign.driver import Driver
from seatrial.campaign.file import load_campaign
from seatrial.core.errors import SeatrialError, explain
from seatrial.core.plan import MEASUREMENTS, REPORT


@contextmanager
def without_traceback():
    try:
        yield
    except (SeatrialError, OSError) as error:
        sys.exit(f"seatrial: {explain(error)}")


# The files are read again because `configfile:` would merge the user's over the default one.
with without_traceback():
    driver = Driver(
        load_campaign(
            workflow.overwrite_configfiles or [DEFAULT_CAMPAIGN],
            workflow.config_settings.config or {},
        )
    )

RESULTS = str(driver.folder)
REPORTS = [f"{RESULTS}/{REPORT}", f"{RESULTS}/{MEASUREMENTS}"]
SEATRIAL = f"{shlex.quote(sys.executable)} -P -m seatrial"
MEASURE = "{SEATRIAL} measure $(dirname {output})/spec.json --out $(dirname {output})"

# Every job claims the machine: even generating data would disturb a timed one.
workflow.register_resource("machine", 1)


wildcard_constraints:
    case="[^/]+",


def needs(suite):
    """The input function of a suite's rules. It also forces a case whose output is out of date."""

    def inputs(wildcards):
        # The driver alone decides what reruns: an edited rule must not repeat days of work.
        # These settings do not exist yet while the rules are being read.
        workflow.dag_settings.rerun_triggers = {RerunTrigger.MTIME}
        case = f"{suite}/{wildcards.case}"
        with without_traceback():
            if not driver.is_pending(case):
                return [ancient(path) for path in driver.inputs(case)]
        if os.path.exists(driver.output(case)):
            workflow.dag.forcefiles.add(driver.output(case))
        return driver.inputs(case)

    return inputs


def every_output(wildcards):
    if not driver.report_is_current():
        workflow.dag.forcefiles.update(REPORTS)
    return driver.outputs()


def write_specs():
    with without_traceback():
        for line in driver.begin():
            logger.info(line)


def refresh_report():
    """The report rule does not run after a failure, nor when the target is one result."""
    if not driver.report_is_current():
        from seatrial.report.write import write_report

        with without_traceback():
            write_report(driver.folder)
    print(f"The report is {REPORTS[0]}", file=sys.stderr)


def list_failures():
    from seatrial.analysis.campaign import load_results

    for case in load_results(driver.folder).cases:
        if case.status == "failed":
            print(f"Failed: {case.spec.folder}: {case.cause}", file=sys.stderr)
