"""The seeded training on the test hosts, from the campaign file to the verdict."""

import pytest

from seatrial.core.faults import read_record
from tests.rigs import clusters
from tests.rigs.bit_flip import flip_a_bit
from tests.rigs.fleets import verdict_of

pytestmark = pytest.mark.full


def test_one_flipped_bit_names_its_node_and_step_and_the_healthy_nodes_agree(site):
    flip_a_bit(site, "host2")
    campaign = {
        "cluster": clusters.SSH | {"nodes": "host[1-3]"},
        "node": {"benchmarks": "seeded-training", "seeded": {"steps": 10}},
        "env": {"PYTHONPATH": site.environment["PYTHONPATH"]},
    }
    with clusters.ssh(site, hosts=3):
        site.snakemake(campaign)
    assert (site.folder / "flipped").exists()
    first, third = (site.result(f"node/seeded-training-host{x}") for x in (1, 3))
    assert len(first.details["traces"]) == 1
    assert first.details["traces"] == third.details["traces"]
    assert [x.name for x in first.checks if "agree and learn" in x.name]

    verdict = verdict_of(site.results)
    assert (verdict.decision, list(verdict.suspects)) == ("reject", ["host2"])
    assert (site.results / "drain.txt").read_text() == "host2\n"
    (fault,) = read_record(site.results).faults
    assert (fault.kind, fault.node, fault.part) == ("wrong result", "host2", "cpu")
    assert "2 peers in 1 of 6 runs. Its state first differs at step 7" in fault.text
    assert "2 of 3 agree" in (site.results / "report.html").read_text()
