"""The command in a finding's evidence measures the right machine, or refuses."""

import json
import shutil

import pytest

from seatrial.core.execution.launch import Launch
from seatrial.core.plan import fingerprint_path
from seatrial.core.system.fingerprint import fingerprint as facts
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


def test_here_knows_a_node_that_the_campaign_calls_by_another_name(site):
    case = case_for(site, ["rack1-3"], Launch(nodes_by_hostname={NODE: "rack1-3"}))
    assert "Warning: This measures" not in output_of(site, "measure", case, "--here")


def test_here_overwrites_a_disk_only_on_a_node_of_the_campaign(site):
    case = case_for(site, ["elsewhere"], erases=True, device=str(site.folder / "disk"))
    (fingerprint := fingerprint_path(case.parents[1], NODE)).unlink(missing_ok=True)
    assert "that is another disk" in output_of(site, "measure", case, "--here", code=1)
    fingerprint.parent.mkdir(parents=True, exist_ok=True)
    fingerprint.write_text(json.dumps(facts()))
    # It gets as far as the benchmark, which knows no such setting.
    assert "unknown key 'erases'" in output_of(site, "measure", case, "--here", code=1)


def test_a_copied_folder_without_slurm_says_what_to_do(site):
    case = case_for(site, ["elsewhere"], Launch(transport="slurm"))
    site.environment["PATH"] = str(site.folder)
    output = output_of(site, "measure", case, code=1)
    assert "This case starts through SLURM" in output
    assert "On elsewhere itself, add --direct." in output


def test_it_says_that_a_node_is_drained_and_still_asks_slurm_for_it(site):
    record = "NodeName=elsewhere RealMemory=1000 State=IDLE+DRAIN Reason=seatrial"
    asked = site.folder / "asked"
    for name, script in {"scontrol": f"echo {record}", "srun": f": >{asked}; exit 1"}.items():
        (site.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (site.folder / name).chmod(0o755)
    case = case_for(site, ["elsewhere"], Launch(transport="slurm"))
    (site.folder / "env").symlink_to(shutil.which("env"))
    site.environment["PATH"] = str(site.folder)
    assert "has elsewhere as IDLE+DRAIN" in output_of(site, "measure", case, code=1)
    assert asked.exists()
