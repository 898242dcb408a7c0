"""The command in a finding's evidence measures the right machine, or refuses."""

import json

import pytest

from seatrial.core.execution.launch import Launch
from tests.rigs.campaigns import commands, output_of
from tests.rigs.site import NODE


def case_for(site, nodes, launch=None, **settings):
    case = site.plan({"node": commands(own="echo 70")})["command"]
    spec = json.loads((case / "spec.json").read_text())
    spec |= {"nodes": nodes, "settings": spec["settings"] | settings}
    (case / "spec.json").write_text(json.dumps(spec))
    (case / "launch.json").write_text((launch or Launch()).text())
    return case


def test_direct_needs_no_slurm_on_a_node_that_the_campaign_knows_by_another_name(site):
    launch = Launch(transport="slurm", nodes_by_hostname={NODE: "rack1-3"})
    output = output_of(site, "measure", case_for(site, ["rack1-3"], launch), "--direct")
    assert f"It ran on {NODE}." in output


@pytest.mark.parametrize(
    ("nodes", "message"),
    [(["elsewhere"], "Type the command on elsewhere"), ([NODE, "elsewhere"], "is for 2 nodes")],
)
def test_direct_refuses_on_any_other_machine(site, nodes, message):
    assert message in output_of(site, "measure", case_for(site, nodes), "--direct", code=1)


def test_here_says_that_it_measures_another_machine(site):
    output = output_of(site, "measure", case_for(site, ["elsewhere"]), "--here")
    assert f"This measures {NODE}, and the spec is for elsewhere." in output


def test_here_overwrites_no_disk_of_another_machine(site):
    case = case_for(site, ["elsewhere"], erases=True, device=str(site.folder / "disk"))
    assert "that is another disk" in output_of(site, "measure", case, "--here", code=1)


def test_a_copied_folder_without_slurm_says_what_to_do(site):
    case = case_for(site, ["elsewhere"], Launch(transport="slurm"))
    site.environment["PATH"] = str(site.folder)
    output = output_of(site, "measure", case, code=1)
    assert "This case starts through SLURM" in output
    assert "On elsewhere itself, add --direct." in output


def test_it_does_not_wait_for_a_drained_node(site):
    record = "NodeName=elsewhere RealMemory=1000 State=IDLE+DRAIN Reason=seatrial"
    (scontrol := site.folder / "scontrol").write_text(f"#!/bin/sh\necho {record}\n")
    scontrol.chmod(0o755)
    case = case_for(site, ["elsewhere"], Launch(transport="slurm"))
    site.environment["PATH"] = str(site.folder)
    assert "has elsewhere as IDLE+DRAIN" in output_of(site, "measure", case, code=1)
