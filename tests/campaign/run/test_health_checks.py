"""From the states of stand-in machines, through the driver, to the verdict. No job is started."""

import json
import re
import subprocess
import sys
import time

import pytest

from seatrial.analysis.campaign import load_results
from seatrial.analysis.verdict import judge
from seatrial.cli import decisions
from seatrial.core.system.fingerprint import fingerprint, hardware
from tests.rigs import machines
from tests.rigs.campaigns import commands
from tests.rigs.machines import FAULTS

pytestmark = pytest.mark.full

CAMPAIGN = {"scale": "full", "confirm": "off", "node": commands(rate="echo 1")}
READ = """
import json, sys
from seatrial.core.check.options import Options
from seatrial.core.check.reading import read_state
for line in sys.stdin:
    print(json.dumps(read_state(Options(json.loads(line)))), flush=True)
"""


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    """By kind of machine when healthy, and by fault, with its kind and part."""
    found = {}
    for kind in machines.KINDS:
        machine = machines.build(kind, tmp_path_factory.mktemp("machine") / kind)
        command = [*machine.prefix, sys.executable, "-c", READ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **pipes) as reader:

            def read(limits):
                print(json.dumps(limits), file=reader.stdin, flush=True)
                return json.loads(reader.stdout.readline())

            found[kind] = read({})
            for name in (name for name, fault in FAULTS.items() if fault.kinds[0] == kind):
                part = machine.plant(name)
                found[name] = read({"hang": 1} if "hangs" in name else {}), kind, part
                machine.repair()
    return found


@pytest.fixture
def cluster(cluster):
    cluster.details = hardware(fingerprint()) | {"mpi_library": None}
    return cluster


def later(state):
    return state | {"uptime_s": time.monotonic()}


def run(cluster, before, after=None, campaign=CAMPAIGN):
    cluster.nodes = tuple(before)
    cluster.health = {node: later(state) for node, state in before.items()}
    cluster.run(campaign)
    cluster.health = {node: later(state) for node, state in (after or before).items()}
    cluster.driver.check_health()
    return verdict_of(cluster)


def verdict_of(cluster):
    return judge(load_results(cluster.folder))


def decide(cluster, entry, **more):
    verdict = verdict_of(cluster)
    decisions.decide(verdict, verdict.findings, entry=entry, reason="a reason", **more)


def test_healthy_machines_give_no_finding(cluster, states):
    verdict = run(cluster, {kind: states[kind] for kind in machines.KINDS})
    assert verdict.findings == []
    assert verdict.shortfalls == ["The campaign has no criteria under `accept`."]


@pytest.mark.parametrize("is_there_before", [True, False])
def test_each_planted_fault_reaches_the_verdict(cluster, states, is_there_before):
    # Only cluster.expect, or an earlier reading, can show that a GPU is not even on the bus.
    names = [x for x in FAULTS if not (is_there_before and x == "gpu-not-on-bus")]
    faulty = {name: states[name][0] for name in names}
    healthy = {name: states[states[name][1]] for name in names}
    verdict, missed = run(cluster, faulty if is_there_before else healthy, faulty), []
    for name in names:
        fault, part = FAULTS[name], states[name][2]
        own = [
            x
            for x in verdict.suspects.get(name, ())
            if re.search(f"{fault.words}|has left the PCI bus", x.text, re.IGNORECASE)
            and x.remedy in fault.remedies
            and (not part or part.bus_id in x.text)
        ]
        is_serious = any(x.is_serious for x in own)
        if not own or ("fault" if is_serious else "warning") not in fault.levels:
            missed.append((name, [(x.text, x.remedy) for x in verdict.suspects.get(name, ())]))
        elif is_serious and "check the set-up" not in fault.remedies:
            assert name in verdict.drain
    assert not missed
    assert verdict.decision == "reject"


def test_a_run_with_nothing_to_measure_still_checks(cluster, states):
    run(cluster, {"n1": states["dgx-h100"]})
    cluster.report()
    assert cluster.start(CAMPAIGN).report_is_current()
    cluster.health = {"n1": later(states["remap-pending"][0])}
    assert not cluster.start(CAMPAIGN).report_is_current()
    assert verdict_of(cluster).drain == {"n1"}


def test_a_fault_is_recorded_once_and_outlives_its_sign(cluster, states):
    for _ in range(2):
        assert len(run(cluster, {"n1": states["remap-pending"][0]}).faults) == 1
    assert run(cluster, {"n1": states["dgx-h100"]}).drain == {"n1"}


@pytest.mark.parametrize(("entry", "drain"), [("waive", set()), ("clear", {"n1"})])
def test_a_fault_that_is_still_there_stays_waived_but_not_cleared(cluster, states, entry, drain):
    run(cluster, faulty := {"n1": states["remap-pending"][0]})
    decide(cluster, entry)
    assert run(cluster, faulty).drain == drain


@pytest.mark.parametrize("name", ["remap-pending", "ecc-uncorrected"])
def test_only_a_real_repair_passes_a_retest(cluster, states, name):
    run(cluster, faulty := {"n1": states[name][0]})
    decide(cluster, "retest", nodes=["n1"])
    assert run(cluster, faulty).drain == {"n1"}
    decide(cluster, "retest", nodes=["n1"])
    assert run(cluster, {"n1": states["dgx-h100"]}).findings == []


def test_a_rise_warns_until_a_retest_and_the_repair_itself_does_not(cluster, states):
    healthy, errors = {"n1": states["dgx-h100"]}, {"n1": states["port-errors"][0]}
    (first,) = run(cluster, healthy, errors).findings
    assert run(cluster, errors).findings == [first]
    decide(cluster, "retest", nodes=["n1"])
    assert run(cluster, {"n1": states["port-flaps"][0]}).findings == []


def test_a_fault_of_the_set_up_drains_nothing_and_ends_with_its_cause(cluster, states):
    verdict = run(cluster, {"n1": states["driver-mismatch"][0]})
    assert (verdict.decision, verdict.drain) == ("incomplete", set())
    assert any(finding.is_serious for finding in verdict.findings)
    assert run(cluster, {"n1": states["dgx-h100"]}).findings == []


def test_a_node_lacks_its_check_until_it_answers_after_its_cases(cluster, states):
    cluster.nodes, cluster.health = ("n1", "n2"), dict.fromkeys(("n1", "n2"), states["gb200"])
    cluster.run(CAMPAIGN)
    assert verdict_of(cluster).exempt.untested == {"n1", "n2"}
    cluster.dead = {"n2"}
    cluster.driver.check_health()
    assert "The health of n2 has not been checked" in verdict_of(cluster).shortfalls[0]
    cluster.run(CAMPAIGN)
    cluster.driver.check_health()
    assert verdict_of(cluster).exempt.untested == {"n2"}
    cluster.dead = set()
    cluster.run(CAMPAIGN)
    assert verdict_of(cluster).exempt.untested == set()


def test_the_verdict_names_what_the_campaign_skips_or_changes(cluster, states):
    health = {"skip": "Remap-Pending", "limits": {"gpu-heat": 99}}
    verdict = run(cluster, {"n1": states["remap-pending"][0]}, None, CAMPAIGN | {"health": health})
    assert not any(fault.check == "remap-pending" for fault in verdict.faults)
    assert "The campaign skips these health checks: remap-pending." in verdict.warnings
    assert "The campaign changes the limits of health checks: gpu-heat 99." in verdict.warnings


@pytest.mark.parametrize("name", ["ecc-uncorrected", "xid-119"])
def test_what_a_skipped_check_passed_over_is_found_once_it_is_back(cluster, states, name):
    faulty, health = {"n1": states[name][0]}, {"skip": ["ecc-uncorrected", "xid", "gpu-recovery"]}
    assert run(cluster, faulty, None, CAMPAIGN | {"health": health}).drain == set()
    health = {"skip": ["gpu-recovery"]}
    assert run(cluster, faulty, None, CAMPAIGN | {"health": health}).drain == {"n1"}


def test_a_lower_limit_applies_to_what_was_counted_before(cluster, states):
    assert run(cluster, healthy := {"n1": states["dgx-h100"]}).findings == []
    strict = CAMPAIGN | {"health": {"limits": {"port-flaps": 0}}}
    assert any("link_downed" in x.text for x in run(cluster, healthy, None, strict).findings)


@pytest.mark.parametrize("kind", ["gpus", "ports"])
def test_a_part_that_no_reboot_brings_back_fails_each_retest(cluster, states, kind):
    whole = states["gb200"]
    short = whole | {kind: whole[kind][1:]}
    assert run(cluster, {"n1": whole}, {"n1": short}).drain == {"n1"}
    for boot in ("second", "third"):
        decide(cluster, "retest", nodes=["n1"])
        assert run(cluster, {"n1": short | {"boot": boot}}).drain == {"n1"}
    decide(cluster, "retest", nodes=["n1"])
    assert run(cluster, {"n1": whole | {"boot": "fourth"}}).findings == []
