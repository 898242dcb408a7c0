import json
import re
import sys

import pytest

from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.site import Site
from seatrial.core.errors import SeatrialError
from tests.rigs import campaigns, images
from tests.rigs.site import CHECKOUT, SEATRIAL, checkpointing, storage, training
from tests.rigs.waiting import have_ended, ranks_of, until

# As docker's and podman's manuals have it: only the variables named by --env reach the program,
# no open file but the standard three does, and a killed client leaves the container running.
ENGINE = """#!{python}
import json, os, subprocess, sys
words = sys.argv[1:]
json.dump(words, open(f"called-{{os.getpid()}}.json", "w"))
start = next(n for n, word in enumerate(words) if n and not word.startswith("-"))
names = [word[6:] for word in words[:start] if word.startswith("--env=")]
variables = {{name: os.environ[name] for name in [*names, "PATH"]}}
sys.exit(subprocess.call(words[start + 1 :], env=variables, start_new_session=True))
"""
RUN = ["storage", "checkpointing", "run", "-m", "llama3-8b", "-np", 2, "-cm", 1, "-rd", "r"]
RUN += ["-cf", "a,b:c", "-ncw", 1, "-ncr", 1, "-p", "checkpoint.shrink_to=1MB"]


def sealed(site, runtime, pause_s):
    (engine := site.folder / runtime).write_text(ENGINE.format(python=sys.executable))
    engine.chmod(0o755)
    site.environment |= {"PATH": f"{site.folder}:{site.environment['PATH']}"}
    options = ["--exec-type", runtime, "--container-python", sys.executable]
    return site.start(*SEATRIAL, *RUN, f"checkpoint.time_between_checkpoints={pause_s}", *options)


@pytest.mark.full
def test_a_campaigns_ranks_run_inside_the_image_under_apptainer(site):
    for name in (campaigns.AWKWARD, "saved, apart"):
        (site.folder / name).mkdir()
    settings = {"data_dir": campaigns.AWKWARD, "checkpoint_dir": "saved, apart"}
    settings |= {"container": images.apptainer(site), **checkpointing()["storage"]}
    output = site.snakemake(storage(training(accelerators=3), **settings))
    assert "ERROR" not in output
    for model in ("cosmoflow", "llama3"):
        (host,) = site.result(f"storage/{model}*").details["hosts"].values()
        assert host["os"] == "The image"
    assert len(list((site.folder / "saved, apart").rglob("*.pt"))) == 8
    assert not list(site.folder.rglob("made"))


def test_ranks_find_each_other_through_an_engine_that_seals_them_off(site):
    """With podman. The next test has them find each other through docker."""
    assert "Stall for a checkpoint" in site.finish(sealed(site, "podman", 0))
    words, _ = (json.loads(path.read_text()) for path in site.folder.glob("called-*"))
    folder = site.folder / "a,b:c"
    assert f'--mount=type=bind,"source={folder}","destination={folder}"' in words
    assert {"run", "--rm", "--network=host", "--ipc=host", "localhost/seatrial"} <= set(words)


@pytest.mark.full
def test_a_container_that_outlives_its_client_ends_with_the_job(site):
    run = sealed(site, "docker", 600)
    until(lambda: list(site.folder.glob("a,b:c/*/*")))
    ranks = ranks_of(run)
    assert len(ranks) == 2
    run.terminate()
    site.finish(run, fails=True)
    until(lambda: have_ended(ranks), limit_s=20)


def test_docker_under_slurm_is_refused():
    settings = storage(training(), container={"runtime": "docker"}) | {"cluster": {"nodes": "a"}}
    with pytest.raises(SeatrialError, match="Use apptainer"):
        Site(parse_campaign(settings), on_slurm=True)


def torch_step(site, stack):
    """The Containerfile's own shell line, with a pip that prints its arguments."""
    steps = (CHECKOUT / "Containerfile").read_text().replace("\\\n", "").splitlines()
    (line,) = (x.removeprefix("RUN ") for x in steps if "$STACK" in x)
    line = line.replace("/tmp/constraints.txt", "$0")
    site.environment["STACK"] = stack
    return site.start("sh", "-c", f'pip() {{ echo "$@"; }}; {line}', CHECKOUT / "constraints.txt")


@pytest.mark.parametrize(("stack", "builds"), [("cuda", []), ("cpu", ["cpu"]), ("rocm", ["rocm"])])
def test_one_argument_of_the_containerfile_chooses_the_build_of_torch(site, stack, builds):
    asked = site.finish(torch_step(site, stack))
    assert re.findall(r"/whl/([a-z]+)", asked) == builds
    assert re.findall(r"(\w+)==", asked) == ["torch", "torchvision"]


def test_the_containerfile_refuses_an_unknown_stack(site):
    assert "not 'tpu'" in site.finish(torch_step(site, "tpu"), fails=True)
