"""A bundle from the package registry, installed and used where there is no network."""

import html
import os
import subprocess
import sys

import pytest

from tests.rigs import mounts, needs
from tests.rigs.site import CHECKOUT, NODE, Site, checkpointing, storage, training

pytestmark = pytest.mark.full


def bundle(folder):
    """With the user's own settings for pip, as they name the registry."""
    probe = ["download", "--no-deps", "--retries=1", "--timeout=15", "editables"]
    asked = subprocess.run(
        [sys.executable, "-m", "pip", *probe, "--dest", folder.with_name("probe")],
        capture_output=True,
        text=True,
    )
    if asked.returncode:
        pytest.skip(f"pip reaches no package registry: {asked.stderr.strip()[-200:]}")
    words = ["bundle", "TORCH=none", "EXTRAS=", f"BUNDLE={folder}"]
    made = subprocess.run(
        [needs.program("make"), *words], cwd=CHECKOUT, capture_output=True, text=True
    )
    assert made.returncode == 0, made.stderr[-1800:]


def test_a_campaign_needs_no_network_torch_root_plain_path_or_utf8_locale(tmp_path):
    offline = [*needs.unshare("--net"), "sh", "-c", f'{needs.program("ip")} link set lo up && "$@"']
    (folder := tmp_path / "Équipe d'essai").mkdir()
    site = Site(folder)
    bundle(folder / "bundle")
    site.environment = {"HOME": str(folder), "PATH": os.environ["PATH"], "LC_ALL": "C"}
    site.environment["PIP_COMPILE"] = "0"  # Python compiles the few modules that are loaded.
    site.prefix = [*offline, "sh", *mounts.as_nobody(folder)]
    site.run(os.path.realpath(sys.executable), "bundle/install.py", "environment")
    files = (x for x in (folder / "environment/lib").rglob("*") if x.is_file())
    assert sum(x.stat().st_size for x in files) < 10**9

    seatrial = folder / "environment/bin/seatrial"
    site.run(seatrial, "init")
    assert (folder / "campaign.yaml").read_text().count("imb-pingpong") == 1
    with_torch = training("unet3d", {"reader.data_loader": "pytorch"}, runs=2)
    campaign = storage(
        training(), with_torch, **checkpointing()["storage"], datagen_ranks_per_node=1
    )
    campaign["mpi"] = {"benchmarks": "imb-barrier"}
    campaign["commands"] = [{"name": "own", "run": "hostname"}]
    campaign["node"] = {"benchmarks": "gemm-flops"}
    campaign["inference"] = {"models": "random:tiny"}
    site.write(campaign)
    output = site.run(seatrial, "run")
    (log,) = folder.glob(".snakemake/log/*.snakemake.log")
    assert "/site-packages/seatrial/pipeline/profiles/local" in log.read_text("utf-8")
    assert f"Done: commands/own-{NODE}" in output
    (log,) = site.results.glob("storage/datagen-cosmoflow*/job.log")
    assert f"to {site.data}/cosmoflow" in log.read_text("utf-8")
    last = {name: attempts[-1] for name, attempts in site.attempts().items()}
    not_run = {name: x.cause for name, x in last.items() if x.status != "measured"}
    assert {name.partition("/")[0] for name in not_run} == {"inference", "node", "storage"}
    assert all("torch" in cause for cause in not_run.values())
    (trained,) = (x for x in last.keys() - not_run if x.startswith("storage/cosmoflow-"))
    assert site.result(trained).details["dataset"] == f"{site.data}/cosmoflow"
    assert site.result("storage/llama3-*").status == "measured"
    report = site.results / "report.html"
    assert f"{site.data}/cosmoflow" in html.unescape(report.read_text("utf-8"))
    assert report.stat().st_uid != 0
    assert (site.results / "drain.txt").read_text() == ""
