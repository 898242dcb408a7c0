import json

import pytest

from seatrial.campaign.file import load_campaign
from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.torch_cases import needs_torch_on_gpus
from seatrial.core.benchmark import Scope
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.containers import Container, Image
from seatrial.core.execution.launch import Launch
from seatrial.core.execution.launchers import case_command, python
from seatrial.core.execution.steps import Steps
from seatrial.core.spec import Spec
from seatrial.suites.mpi.links.cases import PAIRS
from seatrial.suites.storage.table import TRAINING
from tests.rigs.site import NODE, cases_of, storage, training

EVERYTHING = storage(training()) | {
    "node": {"benchmarks": ["cpu-stream", "gemm-flops", "sharding-matmul", "nccl-bw"]},
    "mpi": {"benchmarks": "imb-allreduce", "buffers": "gpu", "ranks_per_node": 2},
    "commands": {"name": "mine", "run": "true"},
    "time_to_train": {"runs": 1},
    "inference": {"models": "random:tiny", "providers": "PyTorch"},
}
OF_NCCL = {"sharding-matmul", "nccl-bw", "imb-allreduce", "mine", "train"}


def cases(**more):
    return {x.spec.benchmark: x for x in cases_of(parse_campaign(EVERYTHING | more))}


def read(tmp_path, text, **overrides):
    (path := tmp_path / "c.yaml").write_text(f"node: {{benchmarks: mem-bw}}\nenv: {text}\n")
    return load_campaign([path], overrides).env


def test_values_stay_as_they_were_written(tmp_path):
    text = "{A: 010, b: 1.10, B: no, C: '', D: =mlx5_0:1, NCCL_IB_DISABLE: true, E: True, F: $HOME}"
    assert read(tmp_path, text, env={"G": False, "H": 5}) == {
        "A": "010",
        "b": "1.10",
        "B": "no",
        "C": "",
        "D": "=mlx5_0:1",
        "NCCL_IB_DISABLE": "1",
        "E": "True",
        "F": "$HOME",
        "G": "0",
        "H": "5",
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("NCCL_DEBUG=INFO", "expected names with values"),
        ("{-u: x}", "no variable's name"),
        ("{A=B: x}", "no variable's name"),
        ("{A: }", "has no value"),
        ("{A: [x, y]}", "write a list as text"),
        ('{A: "x\\ny"}', "line break"),
        ('{A: "\\ud800"}', "does not print"),
        ("{PATH: '/opt/bin:${PATH}'}", "no shell reads"),
        ("{SEATRIAL_SCRATCH: x}", "sets these itself"),
        ("{MPI4PY_LIBMPI: x}", "cluster.mpi_library"),
        pytest.param(f"{{A: {'x' * 70_000}}}", "longer than", id="long"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    with pytest.raises(SeatrialError, match=f"env: .*{cause}"):
        read(tmp_path, text)


def test_a_variable_changes_only_the_specs_that_it_can_affect():
    plain = cases()

    def changed(name):
        both = ((key, plain[key].spec, x.spec) for key, x in cases(env={name: 1}).items())
        return {key for key, old, new in both if old.text() != new.text()}

    assert changed("NCCL_ALGO") == OF_NCCL
    assert changed("CUDA_MODULE_LOADING") == OF_NCCL | {"gemm-flops", "llm"}
    assert changed("UCX_TLS") == plain.keys() - {"inventory", "datasize", "fetch"}
    assert not any("env" in json.loads(x.spec.text()) for x in plain.values())
    spec = cases(env={"A": 1})["mine"].spec
    assert Spec.model_validate_json(spec.text()) == spec


def test_only_cases_that_need_torch_on_gpus_wait_for_the_right_build():
    held = {name for name, case in cases().items() if needs_torch_on_gpus(case)}
    assert held == OF_NCCL - {"mine"} | {"gemm-flops"}
    assert not any(map(needs_torch_on_gpus, cases(env={"LD_LIBRARY_PATH": "/compat"}).values()))


def test_a_step_gets_its_cases_variables(tmp_path):
    steps = Steps(tmp_path, {}, None, lambda *x: x[1], print, Launch(), None, env={"A": "1"})
    step = PAIRS.case("pairs", {}, Scope("smoke", (NODE,)), cost=None)
    assert steps.run(PAIRS, step) == Spec.load(tmp_path / "pairs/spec.json")
    assert steps.run(PAIRS, step).env == {"A": "1"}


def test_search_paths_go_before_those_that_a_rank_needs(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/mpi")
    assert "LD_LIBRARY_PATH=/nccl:/mpi" in python("x", env={"LD_LIBRARY_PATH": "/nccl"})


def test_variables_reach_the_inside_of_a_container(tmp_path):
    spec = cases(env={"UCX_TLS": "rc,sm", "PYTHONPATH": "/mine"})["training"].spec
    launch = Launch(container=Container.model_validate({"runtime": "docker"}))
    words = case_command(launch, TRAINING, spec, tmp_path, tmp_path)
    inside = words[words.index("localhost/seatrial") :]
    assert {"UCX_TLS=rc,sm", "PYTHONPATH=/mine:/seatrial-code"} <= set(inside)
    for runtime, word in (("podman", "--env=A=x,y"), ("apptainer", "APPTAINERENV_A=x,y")):
        image = Image.model_validate({"runtime": runtime})
        assert word in image.command([], ["true"], {"A": "x,y"})
