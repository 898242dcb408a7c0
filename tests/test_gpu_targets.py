"""What `make test-gpu` does, tried on the CPU. No figure here is a GPU's."""

import subprocess
import sys
from dataclasses import replace
from importlib import metadata

import pytest

from benchmarks import bare_torch, gpu
from benchmarks.table import Row, Target
from tests.gpu.__main__ import NEEDED, TARGETS, why_not
from tests.rigs import needs
from tests.rigs.site import CHECKOUT

pytestmark = needs.without_gpu
SMALL = {"benchmarks": "gemm-flops", "precisions": "fp32"}
# What torch and the needed packages require themselves.
THEIRS = {
    *(
        "annotated-types",
        "pydantic-core",
        "typing-extensions",
        "typing-inspection",
        "cffi",
        "pycparser",
    ),
    *("filelock", "fsspec", "jinja2", "markupsafe", "mpmath", "networkx", "setuptools", "sympy"),
    *("triton", "cuda-bindings", "cuda-pathfinder", "iniconfig", "packaging", "pluggy", "pygments"),
}


def make(*words):
    command = ["make", "test-gpu", f"PYTHON={sys.executable}", *words]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)


@pytest.mark.full
def test_make_installs_nothing_and_fails_without_a_gpu():
    needs.program("make")
    assert "bootstrap" not in make("--dry-run", "--always-make").stdout
    for words, cause in (([], "has no GPU"), (["PART=gemm,wrong"], "'wrong' is not")):
        done = make(*words)
        assert done.returncode
        assert cause in done.stderr
    assert set(TARGETS) == {*gpu.COMPARISONS, "floors"}


def test_an_mpich_that_pip_left_without_its_library_is_named(tmp_path, monkeypatch):
    (folder := tmp_path / "target" / "mpich-5.0.2.dist-info").mkdir(parents=True)
    (folder / "METADATA").write_text("Name: mpich\nVersion: 5.0.2\n")
    (folder / "RECORD").write_text("../libmpi.so.12,,\n")
    monkeypatch.syspath_prepend(folder.parent)
    assert "--prefix" in why_not(["together"])
    (tmp_path / "libmpi.so.12").touch()
    assert "has no GPU" in why_not(["together"])


@pytest.mark.parametrize(("ours", "is_met"), [((97, 98, 200), True), ((97.9, 97.9, 200), False)])
def test_the_median_of_the_rounds_decides(ours, is_met, capsys):
    row = Row("made up", "a loop", "GB/s", Target.at_least(0.98), [(x, 100) for x in ours])
    assert gpu.show([row]) == is_met
    assert ("missed" in capsys.readouterr().out) != is_met


@pytest.mark.parametrize(
    ("metric", "size", "amount"),
    [
        ("sustained_bf16_tc_flops", 10, 2000),
        *((f"{way}_bw", 400, 400) for way in ("h2d", "d2h")),
        *((f"{loop}_bw", 400, 800) for loop in ("d2d", "copy", "scale")),
        *((f"{loop}_bw", 400, 1200) for loop in ("add", "triad")),
    ],
)
def test_a_bare_loop_counts_its_work(monkeypatch, metric, size, amount):
    """Each stretch takes a second on this clock, and the last has two calls."""
    monkeypatch.setattr(bare_torch.time, "perf_counter", iter(range(99)).__next__)
    assert bare_torch.rate("cpu", metric, size, 0) == pytest.approx(2 * amount / 1e9)


@pytest.mark.full
def test_the_targets_run_on_the_cpu_with_only_the_listed_packages(site):
    allowed = {*NEEDED.values(), *THEIRS, "seatrial"}
    blocked = [
        module
        for module, packages in metadata.packages_distributions().items()
        if module.isidentifier()
        and module not in ("tests", "benchmarks", *sys.stdlib_module_names)
        and not any(x.lower().replace("_", "-") in allowed or "nvidia" in x for x in packages)
    ]
    assert {"snakemake", "pandas", "hypothesis", "rich"} <= set(blocked)
    blocker = f"import sys\nsys.modules |= dict.fromkeys({blocked})"
    (site.folder / "sitecustomize.py").write_text(blocker)
    site.environment["PYTHONPATH"] = f"{site.folder}:{CHECKOUT}"
    comparison = replace(gpu.COMPARISONS["stream"], seconds=0.02)
    campaign = {"scale": "smoke", "node": SMALL}
    campaign["accept"] = [{"metric": "fp32_flops", "at_least": "1 PFLOP/s"}]
    program = f"""
import tests.conftest
from benchmarks.gpu import *
show(compare({comparison}, "smoke", rounds=1))
assert not accepts({campaign})
"""
    output = site.run(sys.executable, "-c", program)
    for loop in ("copy", "scale", "add", "triad"):
        assert f"| {loop}_bw on cpu, CPU (" in output
    assert "Not met: 1 of 1 are past a limit." in output
