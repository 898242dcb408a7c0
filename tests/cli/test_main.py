import json
import re
import sys

import pytest

from seatrial.core.attempts import read_attempts
from tests.rigs.campaigns import commands, output_of

ECHO = {"node": commands(own="echo 70")}


def test_a_spec_alone_reproduces_a_case_and_leaves_its_result_alone(site):
    case = site.plan(ECHO)["command"]
    output_of(site, "measure", case, "--out", case)
    before = {path: path.read_bytes() for path in case.iterdir()}
    (site.folder / "copy.json").write_bytes(before[case / "spec.json"])
    output = output_of(site, "measure", "copy.json")
    assert "measured at smoke scale" in output
    assert re.search(r"rate .* 70", output)
    assert {path: path.read_bytes() for path in case.iterdir()} == before


def test_another_nodes_spec_runs_only_when_asked_to(site):
    case = site.plan(ECHO)["command"]
    spec = json.loads((case / "spec.json").read_text())
    (case / "spec.json").write_text(json.dumps(spec | {"nodes": ["elsewhere"]}))
    assert "Add --here" in output_of(site, "measure", case, "--out", case, code=1)
    assert "Add --here" in read_attempts(case)[-1].cause
    assert re.search(r"rate .* 70", output_of(site, "measure", case, "--here"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["measure", "absent"], "absent: No such file"), (["report", "."], "holds no plan.json")],
)
def test_a_wrong_path_is_named(site, arguments, message):
    assert message in output_of(site, *arguments, code=1)


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("seatrial.campaign.run.driver", {"torch", "mpi4py", "matplotlib"}),
        (
            "seatrial.cli.rank, seatrial.suites.storage.training.run",
            {"torch", "snakemake", "matplotlib", "cryptography"},
        ),
        (
            "seatrial.cli.measure",
            {"numpy", "rich", "seatrial.suites", "seatrial.analysis"},
        ),
    ],
)
def test_planning_ranks_and_supervisors_import_only_what_they_need(site, modules, absent):
    loaded = site.run(sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)").split()
    assert "seatrial" in loaded
    assert not absent.intersection(loaded)
