"""`seatrial plan` on a machine without SLURM."""

import cProfile
import importlib.util
import json
import pstats
import re
import sys

import pytest

from seatrial.campaign import missing_packages
from seatrial.campaign.settings import parse_campaign
from seatrial.core.execution import overheads
from seatrial.core.plan import Plan
from seatrial.core.system import install_command
from seatrial.suites.node.table import ENTRIES
from tests.rigs.campaigns import output_of
from tests.rigs.site import CHECKOUT, cases_of, storage, training

HOUR_S = 3600


@pytest.fixture(autouse=True)
def _without_slurm(site):
    site.environment["PATH"] = str(site.folder)


def cluster(nodes, **more):
    listed = {"nodes": f"gpu[0001-{nodes:04}]", "expect": {"gpus": 8}, "slurm": {}}
    return {"scale": "full", "cluster": listed | more}


def planned(site, campaign, *flags):
    site.write(campaign)
    return json.loads(output_of(site, "plan", "--json", *flags))


def test_256_nodes_are_screened_in_under_four_hours(site):
    micro = [name for name in ENTRIES if name not in ("model-benchmarks", "rccl-bw")]
    node = {"benchmarks": micro, "collectives": {"nodes": [1, 2, 8, "all"]}}
    sweeps = ["imb-pingpong", "osu-bw", "imb-allreduce", "imb-alltoall"]
    mpi = {"benchmarks": sweeps, "nodes": [2, 8, "all"], "ranks_per_node": [1, 8]}
    plan = planned(site, cluster(256) | {"node": node, "mpi": mpi | {"links": "all-pairs"}})
    cases = Plan.model_validate(plan).cases
    assert sum(bool(re.match(r"nccl-bw-[28]nodes", x.spec.case)) for x in cases) == 320
    # The first node alone has to take part in all of these, one after the other.
    least_s = sum(x.cost.seconds for x in cases if "gpu0001" in x.spec.nodes)
    assert HOUR_S / 2 < least_s < plan["elapsed_s"] < 4 * HOUR_S
    assert not list(site.folder.glob("results*"))


@pytest.mark.parametrize(
    ("keys", "profile", "jobs", "turns"),
    [
        ({"nodes": "each"}, "slurm", 128, 1),
        ({"nodes": "each"}, "local", 128, 2),  # That profile runs 64 jobs at once.
        ({"nodes": "each", "shared_storage": True}, "slurm", 128, 128),
        ({"nodes": 8}, "slurm", 32, 32),
        ({"nodes": 8, "side_by_side": True}, "slurm", 1, 2),
        ({"nodes": 8, "side_by_side": True}, "local", 1, 2),
    ],
)
def test_elapsed_time_counts_turns_and_not_cases(site, keys, profile, jobs, turns):
    command = {"name": "x", "run": "true", "expected_time": "1 h", **keys}
    plan = planned(site, cluster(128) | {"commands": [command]}, "--profile", profile)
    suite = plan["suites"]["commands"]
    assert suite["jobs"] == jobs
    assert turns * (HOUR_S + overheads.start_s(1)) < suite["elapsed_s"] < turns * (HOUR_S + 60)
    assert suite["elapsed_s"] < plan["elapsed_s"] < suite["elapsed_s"] + 300


def test_the_text_says_what_runs_side_by_side_and_what_it_had_to_assume(site):
    node = {"benchmarks": "nccl-bw", "collectives": {"nodes": [1, 2, "all"], "search": False}}
    site.write(cluster(8, expect={}, mpi="openmpi") | {"node": node})
    output = output_of(site, "plan")
    how = r"8 nodes at once .*; 2 rounds of up to 4 groups side by side .*; 1 job in"
    assert re.search(rf"^node +17 +10 .*{how}", output, re.MULTILINE)
    for words in ("Elapsed: about", "has no SLURM", "has no openmpi", "assume 8 GPUs"):
        assert words in output


def test_without_slurm_the_nodes_have_to_be_listed(site):
    site.write({"cluster": {"slurm": {"partition": "gpu"}}, "node": {"benchmarks": "matmul"}})
    assert "list them in cluster.nodes" in output_of(site, "plan", code=1)


def test_what_does_not_fit_is_said_once(site):
    site.write(cluster(64) | {"time_limit": "5 min", "node": {"benchmarks": "gpu-burn"}})
    (line,) = re.findall(r".*should take.*", output_of(site, "plan", code=1))
    assert line.startswith("  node/gpu-burn-* (64 cases) should take 10.2 min")


def test_the_work_grows_in_a_line_with_the_nodes(site):
    entry = training(accelerators="search", params={"dataset.num_files_train": 4096})
    search = storage(entry, data_dir=str(site.folder))
    node = {
        "benchmarks": ["matmul", "nccl-bw"],
        "collectives": {"nodes": [1, 2, "all"], "search": False},
    }

    def calls(nodes):
        site.write(cluster(nodes) | search | {"node": node, "mpi": {"links": "all-pairs"}})
        with cProfile.Profile() as profile:
            output_of(site, "plan")
        return pstats.Stats(profile).total_calls

    _, small, middle, large = map(calls, (8, 8, 96, 184))  # The first also imports.
    assert large - middle < 1.05 * (middle - small)


@pytest.fixture
def absent(monkeypatch):
    names, find_spec = set(), importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda x: None if x in names else find_spec(x))
    return names


@pytest.mark.parametrize(
    ("section", "module", "choice"),
    [
        ({"node": {"benchmarks": "gemm-flops"}}, "torch", "TORCH=cuda"),
        ({"node": {"benchmarks": "resnet50"}}, "torchvision", "EXTRAS=models"),
        ({"mpi": {"benchmarks": "osu-bw", "buffers": "gpu"}}, "torch", "TORCH=cuda"),
        ({"inference": {"models": "random:tiny"}}, "transformers", "EXTRAS=pytorch"),
        ({"time_to_train": [{"data_dir": "/data"}]}, "torch", "TORCH=cuda"),
        ({"vectordb": [{"index": "FLAT"}]}, "milvus_lite", "EXTRAS=vectordb"),
        (storage(training(params={"reader.data_loader": "pytorch"})), "torch", "TORCH=cuda"),
    ],
)
def test_a_missing_package_is_named_once_with_its_command(
    site, absent, monkeypatch, section, module, choice
):
    monkeypatch.setattr(sys, "prefix", str(CHECKOUT / ".venv"))
    monkeypatch.setattr(install_command, "_chosen", lambda: install_command._Chosen("cuda"))
    site.write(cluster(2) | section)
    absent.add(module)
    output = output_of(site, "plan")
    assert output.count(f"Not installed: {module}, for ") == 1
    assert re.search(f"To install: make -C '?{re.escape(str(CHECKOUT))}'? setup {choice}\n", output)


def test_storage_and_mpi_miss_nothing_without_torch(site, absent):
    absent.add("torch")
    plan = planned(site, cluster(2) | storage(training()) | {"mpi": {"benchmarks": "osu-bw"}})
    assert plan["missing"] == {"modules": {}, "command": ""}


@pytest.mark.parametrize(
    ("record", "bundle", "words"),
    [
        ("choice.json", {"bundle": ""}, "setup"),
        ("choice.json", {"bundle": "/dist"}, "make bundle"),
        ("seatrial-bundle.json", {}, "make bundle"),
    ],
)
def test_the_command_keeps_the_extras_that_were_chosen(
    absent, monkeypatch, tmp_path, record, bundle, words
):
    absent.update(["torch", "torchvision"])
    (tmp_path / "pyproject.toml").touch()
    (venv := tmp_path / ".venv").mkdir()
    (venv / record).write_text(json.dumps({"torch": "none", "extras": ["vectordb"]} | bundle))
    monkeypatch.setattr(sys, "prefix", str(venv))
    cases = cases_of(parse_campaign({"node": {"benchmarks": "resnet50"}}))
    command = missing_packages.missing(cases, tmp_path, has_gpus=False).command
    assert f"{words} TORCH=cpu EXTRAS=models,vectordb" in command


def test_no_command_asks_an_index_for_seatrial(absent, monkeypatch, tmp_path):
    absent.update(["torch", "torchvision"])
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    cases = cases_of(parse_campaign({"node": {"benchmarks": "resnet50"}}))
    checkout, wheel = (
        missing_packages.missing(cases, x, has_gpus=True).command for x in (CHECKOUT, tmp_path)
    )
    assert checkout == wheel
    assert re.search(r" pip install torch 'torchvision>=[\d.]+' 'transformers>=[\d.]+'$", wheel)


def test_a_campaign_over_ssh_is_planned_on_a_machine_without_its_mpi(site):
    settings = {"nodes": "far[1-2]", "mpi": "/absent/bin/mpiexec"}
    site.write({"cluster": settings, "mpi": {"benchmarks": "osu-bw"}})
    assert "the mpich wheel stands in" in output_of(site, "plan")
