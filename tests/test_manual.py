"""The manual's commands, run as they stand but for hosts, folders and sizes."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.rigs import needs
from tests.rigs.inference import install_echo, prompt_file, write
from tests.rigs.mllog import log_of
from tests.rigs.site import CHECKOUT, NODE, Site

pytestmark = pytest.mark.full

# The others install, build, change the shell, or belong to other projects.
RUN = ("seatrial", "snakemake")
TINY = "dataset.num_files_train=28 dataset.record_length_bytes=9000 "
TINY += "dataset.record_length_bytes_stdev=0"
UNGATED = "--skip-fs-separation-gate"  # The reader has one file system.
SMALLER = {
    "closed training retinanet datagen": f"whatif training retinanet datagen {UNGATED} -p {TINY}",
    "closed training retinanet run": f"whatif training retinanet run {UNGATED} -p {TINY} "
    "train.epochs=1 reader.batch_size=7",
    "closed checkpointing llama3-8b run file -at b200 -np 8": "whatif checkpointing llama3-8b run "
    f"{UNGATED} -at b200 -np 1 -ncw 1 -ncr 1 -p checkpoint.shrink_to=1MB "
    "checkpoint.time_between_checkpoints=0",
    " file -": " -",
    "/shared/acceptance": "new",
    "/mnt/": "",
    "init --from-superbench": "init converted --from-superbench",
    "--hosts a,b": "--hosts localhost",
    "--hosts gpu01,gpu02": "--hosts localhost --max-size 8",
    "gpu[03,07]": NODE,
    "gpu07": NODE,
    "results/default/mpi/imb-allreduce-1x2": "results/acceptance/mpi/imb-barrier-1x2",
    "results/default": "results/acceptance",
    "-np 16": "-np 2",
    "-na 8": "-na 1",
    "dataset.num_files_train=37500 --loops 6": f"{TINY} train.computation_time=0.001 --loops 1",
    "dataset.num_files_train=37500": TINY,
    "llama3-8b -np 8": "llama3-8b -np 2 -p checkpoint.shrink_to=1MB "
    "checkpoint.time_between_checkpoints=0",
    "precisions=bf16": "precisions=fp32 --smoke",  # which every CPU has
    "HuggingFaceTB/SmolLM2-135M-Instruct --provider pytorch,llama-cpp": "random:tiny "
    "--provider echo --lengths 8/8",
    "--host milvus.example.org --config 10m --num-query-processes 8": "--queries 20",
    "--host milvus.example.org --config 10m": "--num-vectors 500 --dimension 8",
}
# The report names the campaign's file, so it is written again when that has another name.
MEASURES_NOTHING = r"no case to run|Nothing to be done|report +1\nall +1\ntotal +2"
# For the first pattern that a command matches: whether it fails, and a pattern for its output.
EXPECTED = {
    r"snakemake": (False, MEASURES_NOTHING),
    r"seatrial run .*--only": (False, r"The report is results/acceptance-again1/report.html"),
    r"seatrial run": (False, MEASURES_NOTHING),
    r"seatrial check --list": (False, r"(?m)^remap-pending .* reset$"),
    r"seatrial check": (False, r"OK: no findings"),
    r"storage init": (False, r"Acme's results folder"),
    r"retinanet datasize": (False, r"Number of training files: \d{7}"),
    r"retinanet datagen": (False, r"28 files, "),
    r"retinanet run": (False, r"under the v3.0 rules"),
    r"llama3-8b run": (False, r"Write rate: \d"),
    r"runs list": (False, r"4 +complete +whatif"),
    r"seatrial export": (True, r"has no run of storage\.training"),  # It has no storage suite.
    r"storage validate": (True, r"holds no training or checkpointing result"),
    r"--from-superbench": (False, r"Wrote converted/campaign.yaml"),
    r"seatrial init": (False, r"Wrote new/campaign.yaml"),
    r"seatrial plan": (False, r"To run: 0 of 3 cases"),
    r"seatrial status": (False, r"3 done, 0 running, 0 failed, 0 waiting"),
    r"seatrial clean": (False, r"no dataset or checkpoint to remove"),
    r"seatrial clear": (True, r"No case or node \S+ has a recorded fault"),  # It is healthy.
    r"seatrial waive": (True, r"names no finding"),
    r"seatrial retest": (False, r"Retested \S+ Reason: GPUs replaced"),
    r"seatrial report": (False, r"results/acceptance/report.html"),
    r"seatrial evidence": (False, r"Wrote \S*evidence-\S+\.tar\.gz"),
    r"seatrial verdict .*--json": (True, r'"verdict": "incomplete"'),  # It is a smoke run.
    r"seatrial compare .*--json": (False, r'"regression": false'),
    r"seatrial trend": (True, r"Too few"),
    r"seatrial measure .*--out": (False, r"\A\Z"),  # It prints nothing, and keeps the result.
    r"seatrial measure": (False, r"imb-barrier-1x2: measured(?s:.*)avg_time"),
    r"client .*--what-if": (False, r"Model: tiny .*\nProvider: Echo"),
    r"client": (False, r"Overall +\d+ +\d+ (?s:.*)1 measured"),
    r"training datasize": (False, r"Number of training files: \d{5}"),
    r"training datagen": (False, r"28 files, "),
    r"training run .*--closed": (True, r"The run is INVALID"),  # It is far too small.
    r"checkpointing run": (False, r"Write rate: \d"),
    r"reportgen": (False, r"1 run went to results.json"),
    r"history show": (False, r"5 : \S+ : seatrial storage reports reportgen"),
    r"seatrial mpi": (False, r"(?m)^ *8 "),
    r"node --list": (False, r"(?m)^gemm-flops .* yes"),
    r"node gemm-flops": (False, r"fp32_flops .*FLOP/s"),
    r"result diagnosis": (False, r"0 of 1 nodes are defective"),
    r"result summary": (False, r"Wrote \S+/results-summary.md"),
    r"result generate-baseline": (False, r"Wrote \S+/baseline.json"),
    r"result export": (False, r"Wrote \S+/results-summary.jsonl"),
    r"seatrial score": (False, r"Without staging: 62.000 s"),  # the mean of 61, 62 and 63
    r"vectordb datagen": (False, r"load_rate +\d"),
    r"vectordb run-search": (False, r"recall +(1|0\.9)"),
}
RATE = {"metric": "rate", "pattern": r"(\d+)", "unit": "GB/s", "better": "higher"}
CAMPAIGN = {
    "campaign": "acceptance",
    "mpi": {"benchmarks": "imb-barrier", "iterations": 10},
    "node": {"commands": [{"name": "own", "run": "echo 70", "figures": [RATE]}]},
}


def commands(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    lines = re.sub(r"\s*\\\n\s*", " ", "".join(blocks)).splitlines()
    return [line for line in lines if line.split()[0] in RUN]


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """A clone with a finished campaign, and the files that the pages name."""
    site = Site(folder := tmp_path_factory.mktemp("reader"))
    site.environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    site.environment["PYTHONPATH"] = str(install_echo(folder / "packages"))
    for name in ("Snakefile", "workflow", "local", "config"):
        (folder / name).symlink_to(CHECKOUT / name)
    site.write(CAMPAIGN)
    site.run("seatrial", "run")
    (folder / "site.yaml").symlink_to("campaign.yaml")
    (folder / "spec.json").symlink_to("results/acceptance/mpi/imb-barrier-1x2/spec.json")
    for name in ("data", "checkpoints"):
        (folder / name).mkdir(exist_ok=True)

    gemm = {"superbench": {"benchmarks": {"gemm-flops": {"enable": True}}}}
    (folder / "default.yaml").write_text(yaml.safe_dump(gemm))
    (folder / "remote.ini").write_text("[all]\nlocalhost\n")
    rule = {"categories": "Own", "metrics": "command:own/rate"}
    slow = {"function": "variance", "criteria": "lambda x:x<-0.5"}
    for name, more in {"rules.yaml": slow, "summary.yaml": {"statistics": "mean"}}.items():
        (folder / name).write_text(yaml.safe_dump({"superbench": {"rules": {"a": rule | more}}}))
    for words in (["export"], ["generate-baseline", "-sr", "summary.yaml"]):
        site.run("seatrial", "result", *words, "-d", "results/acceptance", "--output-dir", ".")

    entry = {"Name": "Llama3", "Models": [{"ModelName": "tiny", "FilePath": "random:tiny"}]}
    entry |= {"InputFilePath": [write(folder / "hello.json", prompt_file())], "Iterations": 1}
    entry |= {"Delay": 0, "ExecutionProviders": [{"Name": "Echo", "Config": {}}]}
    write(folder / "llama3-8b.json", {"SystemConfig": {}, "Scenarios": [entry]})
    for logs in ("hpc_results_v3.0/NVIDIA/results", "results/acceptance/logs"):
        (folder / logs).mkdir(parents=True)
        for run in range(5):
            (folder / logs / f"result_{run}.txt").write_text(log_of(60 + run, seed=run))
    return site


PAGES = [page for page in sorted(CHECKOUT.glob("docs/*.md")) if commands(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_of_a_page_run(reader, page):
    for line in commands(page):
        for written, smaller in SMALLER.items():
            line = line.replace(written, smaller)
        assert not re.search(r"--hosts? (?!localhost)", line), "it would reach for another host"
        fails, expected = next(x for pattern, x in EXPECTED.items() if re.search(pattern, line))
        output = reader.run(*shlex.split(line, comments=True), fails=fails)
        assert re.search(expected, output), f"{line}\n{output}"


def test_every_make_target_of_the_manual_exists():
    pages = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")]
    targets = {
        x for page in pages for x in re.findall(r"(?m)(?:^|`)make ([\w-]+)", page.read_text())
    }
    assert "bench" in targets
    subprocess.run(
        [needs.program("make"), "--dry-run", *targets],
        cwd=CHECKOUT,
        check=True,
        capture_output=True,
    )
