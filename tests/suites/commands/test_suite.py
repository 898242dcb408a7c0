import re

import pytest
from pydantic import ValidationError

from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.site import Site
from seatrial.core.errors import SeatrialError
from tests.rigs.site import cases_of

NODES = {"cluster": {"nodes": "n[1-4]"}}


def planned(*commands, **more):
    entries = [{"name": "x", "run": "true"} | command for command in commands]
    cases = cases_of(parse_campaign(NODES | {"commands": entries} | more))
    return [case for case in cases if case.spec.suite == "commands"]


@pytest.mark.parametrize(
    ("keys", "cases"),
    [
        ({}, "n1:1 n2:1 n3:1 n4:1"),
        ({"nodes": 1, "ranks_per_node": 8}, "n1:8 n2:8 n3:8 n4:8"),
        ({"nodes": "One"}, "n1:1"),
        ({"nodes": "ALL", "ranks_per_node": 8}, "4nodes:32"),
        ({"nodes": 2}, "2nodes-a1:2 2nodes-a2:2 2nodes-b1:2 2nodes-b2:2"),
        ({"nodes": "one, all, 4"}, "n1:1 4nodes:4"),
    ],
)
def test_it_runs_on_one_node_each_node_groups_or_all(keys, cases):
    found = [f"{x.spec.case.removeprefix('x-')}:{x.spec.ranks}" for x in planned(keys)]
    assert found == cases.split()


def test_its_name_is_its_benchmark_in_any_letter_case():
    criterion = {"benchmark": "HPL", "metric": "rate", "at_least": "1 TFLOP/s"}
    cases = planned({"name": "Hpl", "parser": "hpl"}, accept=criterion)
    assert {x.spec.benchmark for x in cases} == {"hpl"}
    with pytest.raises(SeatrialError, match="Give the command `figures` or a `parser`"):
        planned({"name": "Hpl"}, accept=criterion)


@pytest.mark.parametrize(
    ("keys", "alone", "subject"),
    [
        ({}, False, "node"),
        ({"parser": "ior"}, True, "storage"),
        ({"parser": "ior", "shared_storage": False}, False, "node"),
        ({"shared_storage": True}, True, "storage"),
        ({"output": "out.txt"}, True, "node"),
    ],
)
def test_cases_that_share_storage_or_an_output_file_never_overlap(keys, alone, subject):
    case = planned(keys)[0]
    claims = Site(parse_campaign(NODES | {"commands": {"name": "x", "run": "x"}}), on_slurm=False)
    assert (claims.claims(case)["fabric_and_storage"], case.subject) == (alone, subject)


def test_a_time_limit_reruns_nothing_and_the_launchers_flags_only_what_they_start():
    flags = {"cluster": NODES["cluster"] | {"launcher_flags": "-v"}}
    assert planned({})[0].spec == planned({"time_limit": "2 h"}, **flags)[0].spec
    assert planned({"nodes": 2})[0].spec != planned({"nodes": 2}, **flags)[0].spec


def test_only_keeps_what_runs_on_each_node():
    cases = planned({"nodes": [1, "all"]}, {"name": "y", "nodes": "all"}, only="n2,n3")
    assert [case.spec.case for case in cases] == ["x-n2", "x-n3"]


def test_the_program_its_arguments_and_its_inputs_are_watched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("bench", "a.dat", "b.dat", "c.dat", "out", "unnamed"):
        (tmp_path / name).write_text(name)
    (tmp_path / "bench").chmod(0o755)
    run = "./bench a.dat --in=b.dat out absent /proc/meminfo ."
    (case,) = planned({"run": run, "inputs": "c.dat", "output": "out", "nodes": "one"})
    assert set(case.files) == {"./bench", "a.dat", "b.dat", "c.dat"}
    assert len(set(case.files.values())) == 4
    monkeypatch.setenv("PATH", str(tmp_path))
    assert set(planned({"run": "env A=1 bench"})[0].files) == {"bench"}


@pytest.mark.parametrize("run", ["sh -c 'a | b'", 'x --y="a;\\"b"', r"find -exec x \;", ["x", "|"]])
def test_a_shells_operator_may_be_an_argument_if_it_is_quoted(run):
    assert len(planned({"run": run})) == 4


@pytest.mark.parametrize(
    ("commands", "more", "cause"),
    [
        ([{"nodes": 5}], {}, "commands[0]: it asks for 5 nodes"),
        ([{"nodes": 0}], {}, "a group has one node or more"),
        ([{"run": "check | grep OK"}], {}, "no shell reads '|'"),
        ([{"run": "check 'a b'; true"}], {}, "no shell reads ';'"),
        ([{"inputs": "."}], {}, "the input . is a folder"),
        ([{"nodes": "every"}], {}, "unknown placement 'every'"),
        ([{}, {"name": "X"}], {}, "commands[1]: an earlier command has the same name"),
        ([{"parser": "nccl"}], {}, "the nearest is 'nccl-tests'"),
        ([{"fail_on": "BAD|"}], {}, "matches an empty line"),
        ([{"fail_on": "("}], {}, "no regular expression"),
        ([{"container": {"runtime": "pyxis"}}], {}, "pyxis is a plugin of SLURM"),
        ([{"container": {"runtime": "docker"}, "nodes": 2}], {}, "use apptainer or pyxis"),
        ([{"ranks_per_node": 3}], {"cluster": {"nodes": "a:2"}}, "a has 2 slots"),
        ([{"name": "matmul"}], {"node": {"benchmarks": "matmul"}}, "already has a benchmark"),
        ([{}, {"name": "x-a"}], {"cluster": {"nodes": "b a-b"}}, "would both be commands/x-a-b"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(commands, more, cause):
    with pytest.raises((SeatrialError, ValidationError), match=re.escape(cause)):
        planned(*commands, **more)
