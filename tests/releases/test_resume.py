"""The first release's own code, taken from git, does the work. Today's code then takes over."""

import json
import re
import subprocess
import sys

import pytest

from seatrial.suites.storage.dataset.layout import MARKER
from tests.rigs import needs
from tests.rigs.releases import comparable
from tests.rigs.site import CHECKOUT, SEATRIAL, checkpointing, storage, training

pytestmark = pytest.mark.full

FIRST_RELEASE = "cf88042"
RATE = {"metric": "rate", "pattern": r"rate (\S+)", "unit": "GFLOP/s", "better": "higher"}
CAMPAIGN = storage(training(), **checkpointing()["storage"]) | {
    "mpi": {"benchmarks": "imb-allreduce", "max_size": 4},
    "node": {
        "benchmarks": "gemm-flops",
        "precisions": "fp32",
        "commands": [{"name": "own", "run": "./own.sh", "expect": "PASSED", "figures": [RATE]}],
    },
    "accept": [{"benchmark": "command", "metric": "rate", "at_least": "40 GFLOP/s"}],
}
# For each campaign in its arguments, this prints the digest and the specs.
PLAN = """
import json, sys
from pathlib import Path
from seatrial.campaign.file import load_campaign
from seatrial.campaign.site import Site

for path in sys.argv[1:]:
    campaign = load_campaign([Path(path)], {})
    specs = [case.spec.model_dump(mode="json") for case in Site(campaign, on_slurm=False).cases({})]
    print(json.dumps({"file": path, "asked": campaign.asked, "specs": specs}))
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    command = [needs.program("git"), "archive", FIRST_RELEASE]
    archive = subprocess.run(command, cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"git's history here lacks {FIRST_RELEASE}: {archive.stderr.decode().strip()}")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run([needs.program("tar"), "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


def run_released(release, site, *command):
    site.environment["PYTHONPATH"] = str(release / "workflow/scripts")
    output = site.run(*command)
    del site.environment["PYTHONPATH"]
    return output


def measured_files(site):
    names = ("result.json", "manifest.json", "datasize.json", "attempts.jsonl", "spec.json")
    paths = [path for name in names for path in site.results.glob(f"*/*/{name}")]
    paths += [path for path in site.data.rglob("*") if path.is_file()]
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def test_its_campaign_resumes_and_measures_only_a_new_method_again(release, site):
    (program := site.folder / "own.sh").write_text("#!/bin/sh\necho rate 42\necho PASSED\n")
    program.chmod(0o755)
    site.write(CAMPAIGN)
    run_released(release, site, *SEATRIAL, "run")
    assert (len(site.stored()), len(site.files())) == (6, 16)
    assert not any(b'"role"' in content for content, _ in site.stored().values()), "today's code"
    before = measured_files(site)

    def assert_judged_in_full():
        verdict = site.run(*SEATRIAL, "verdict", "campaign.yaml", fails=True).splitlines()
        assert verdict[0].startswith("Verdict: incomplete. The set-up works.")
        assert verdict[1].startswith("  All 6 cases were measured.")
        rest = [x.split()[:2] for x in verdict[3:] if "Note: " not in x]
        assert rest == [["A", "smoke"], ["Next", "step:"]]

    assert_judged_in_full()
    (site.results / "report.html").unlink()
    site.run(*SEATRIAL, "run")
    patterns = ("node/gemm-flops-*", "storage/cosmoflow-*", "storage/llama3-*")
    again = {folder for pattern in patterns for folder in site.results.glob(pattern)}
    changed = {x for x, content in measured_files(site).items() if content != before.get(x)}
    assert {x.parent for x in changed if site.data not in x.parents} == again
    assert not [x for x in changed if x.suffix == ".tfrecord" or x.name == MARKER]
    for folder in again:
        kept = {path.read_bytes() for path in (folder / "superseded").rglob("*.json")}
        assert before[folder / "result.json"][0] in kept
    before = measured_files(site)
    assert "All 6 cases were measured" in (site.results / "report.html").read_text()
    assert_judged_in_full()

    site.run(*SEATRIAL, "clean")
    assert measured_files(site) == {x: before[x] for x in before if site.data not in x.parents}


def test_the_campaigns_of_its_manual_give_the_same_specs(release, site):
    needs.program("mpiexec.openmpi")  # One of them asks for it.
    texts = [path.read_text() for path in release.glob("config/*.yaml")]
    for page in (*release.glob("*.md"), *release.glob("docs/*.md")):
        texts += re.findall(r"^```yaml\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    assert len(texts) > 10
    for number, text in enumerate(texts):
        (site.folder / f"{number}.yaml").write_text(text)
    command = [sys.executable, "-c", PLAN, *(f"{number}.yaml" for number in range(len(texts)))]
    outputs = run_released(release, site, *command), site.run(*command)
    for text, released, today in zip(texts, *map(str.splitlines, outputs), strict=True):
        plans = [x | {"specs": comparable(x["specs"])} for x in map(json.loads, (today, released))]
        assert plans[0] == plans[1], text
