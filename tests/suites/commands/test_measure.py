"""Commands on this machine, supervised in this process."""

import shutil
import signal
import sys

import psutil
import pytest

from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.site import Site
from seatrial.cli.one_case import supervise
from seatrial.core.attempts import read_attempts
from seatrial.core.errors import Defect, SeatrialError
from seatrial.core.execution.containers import Image
from seatrial.core.execution.launch import Launch
from seatrial.core.system.machine import usable_cores, usable_cpus
from seatrial.core.system.mpi_install import bundled
from seatrial.suites.commands.measure import command_line
from seatrial.suites.commands.start import check_mpi, in_container
from tests.rigs import images, needs
from tests.rigs.campaigns import AWKWARD
from tests.rigs.site import NODE, SEATRIAL, cases_of
from tests.rigs.waiting import have_ended, until

RATE = {"metric": "rate", "pattern": r"rate: (\S+)", "unit": "MB/s", "better": "higher"}
# In one write, as the ranks' lines would otherwise mix under PYTHONUNBUFFERED.
SIZE = r"from mpi4py.MPI import COMM_WORLD as w; print(end=f'rate: {w.size + w.rank}\n')"


@pytest.fixture
def measure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(words, limit_s=120, **more):
        command = {"name": "mine", "run": words} | more
        case = cases_of(parse_campaign({"commands": command}))[-1]
        launch = Launch(time_limit_s=limit_s, files=case.files)
        return supervise(case.spec, tmp_path / "case", launch)

    return run


def test_the_last_match_is_the_figure_and_no_shell_reads_the_arguments(site):
    words = ["printf", r"rate: 1\r\nrate: 2.5e3\r\n\377\n%s\n", AWKWARD]
    command = {"name": "Mine", "run": words, "figures": [RATE], "expect": "touch made"}
    result = site.measure(site.plan({"node": {"commands": [command]}})["command"])
    (m,) = result.measurements
    assert (m.value, m.unit, m.better, m.samples) == (2500, "MB/s", "higher", (1, 2500))
    assert (m.node, m.conditions) == (NODE, {"command": "Mine"})
    assert result.checks[-1].evidence == AWKWARD
    assert not list(site.folder.rglob("made"))


@pytest.mark.parametrize(
    ("run", "more", "cause"),
    [
        ("sh -c 'echo srun: invalid option; echo rate: 5; exit 3'", {}, "is 3: srun.* rate: 5"),
        ("cat", {"expect": "done"}, "no line matches done"),
        ("no-such-program", {}, "There is no program"),
        ("true", {"inputs": "HPL.dat"}, "There is no input HPL.dat"),
    ],
)
def test_a_command_that_did_not_work_fails_and_blames_nothing(measure, run, more, cause):
    with pytest.raises(SeatrialError, match=cause) as raised:
        measure(run, **more)
    assert raised.value.defect is None


def test_ranks_form_one_job_under_the_campaigns_mpi_and_the_worst_counts(measure):
    result = measure([sys.executable, "-c", SIZE], ranks_per_node=2, figures=[RATE])
    assert (result.one("rate").value, sorted(result.one("rate").samples)) == (2, [2, 3])
    assert f"2 processes on {NODE}" in [check.evidence for check in result.checks]


def test_a_program_gets_the_cores_and_neither_snakemakes_threads_nor_a_job(measure, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1000")
    monkeypatch.setenv("SLURM_JOBID", "7")
    result = measure("sh -c 'echo rate: $OMP_NUM_THREADS$SLURM_JOBID'", figures=[RATE])
    assert result.one("rate").value == usable_cores()
    had = f"it had {len(usable_cpus())} of the {psutil.cpu_count()} CPUs of {NODE}"
    assert had in [check.evidence for check in result.checks]


def test_only_what_this_run_wrote_to_its_output_file_counts(measure, tmp_path):
    (tmp_path / "out.txt").write_text("FAILED\nrate: 1\n")
    keys = {"output": "out.txt", "figures": [RATE], "fail_on": "FAILED"}
    assert measure("sh -c 'echo rate: 2 >> out.txt'", **keys).one("rate").samples == (2,)
    with pytest.raises(SeatrialError, match=r"wrote nothing to out\.txt"):
        measure("true", **keys)


def test_an_argument_that_it_writes_is_not_recorded_as_an_input(measure, tmp_path):
    for name in ("in.txt", "out.txt"):
        (tmp_path / name).write_text(name)
    result = measure("cp in.txt out.txt")
    assert set(result.provenance.files) == {"cp", "in.txt"}
    assert [warning.split(",")[0] for warning in result.warnings] == [
        "out.txt changed during the run"
    ]


@pytest.mark.full
def test_a_wrong_result_counts_though_the_command_then_hangs(measure, tmp_path):
    with pytest.raises(SeatrialError, match="wrong result: 3 errors"):
        measure("sh -c 'echo 3 errors; sleep 600'", limit_s=5, fail_on=r"[1-9]\d* errors")
    assert read_attempts(tmp_path / "case")[-1].defect == Defect("wrong result", (NODE,))


@pytest.mark.full
def test_a_killed_supervisor_leaves_no_child_and_loses_no_wrong_result(site):
    script = "sleep 600 & echo $! > pid; echo BAD; wait"
    command = {"name": "mine", "run": ["sh", "-c", script], "fail_on": "BAD"}
    case = site.plan({"commands": command})["mine"]
    run = site.start(*SEATRIAL, "measure", case, "--out", case)
    until(lambda: list(case.glob(".running/cause-*")))
    child = psutil.Process(int((site.folder / "pid").read_text()))
    run.send_signal(signal.SIGKILL)
    run.communicate()
    until(lambda: have_ended([child]))
    site.measure(site.plan({"commands": command | {"run": "true"}})["mine"])
    assert [bool(attempt.defect) for attempt in read_attempts(case)] == [True, False]


def test_a_program_of_cray_mpich_needs_cray_mpich(tmp_path):
    (program := tmp_path / "xhpl").write_bytes(b"\0libmpi_gnu_123.so.12\0")
    cray = bundled().model_copy(update={"kind": "cray"})
    check_mpi(str(program), Launch(mpi=cray))
    with pytest.raises(SeatrialError, match="built with Cray MPICH"):
        check_mpi(str(program), Launch())


@pytest.mark.full
def test_a_program_of_another_mpi_is_refused(measure):
    with pytest.raises(SeatrialError, match="built with Open MPI"):
        measure(["env", "A=1", needs.program("hpcc")], ranks_per_node=2)
    check_mpi(shutil.which("true"), Launch())


@pytest.mark.full
@pytest.mark.parametrize("ranks", [None, 2])
def test_it_runs_inside_a_real_apptainer_container(site, measure, ranks):
    image = {key: x for key, x in images.apptainer(site).items() if key != "python"}
    (site.folder / "image/etc/score").write_text("rate: 42\n")
    result = measure("cat /etc/score", container=image, ranks_per_node=ranks, figures=[RATE])
    assert result.one("rate").samples == (42,) * (ranks or 1)


def test_a_node_without_the_runtime_does_not_run_it(measure, monkeypatch, tmp_path):
    (tmp_path / "env").symlink_to(shutil.which("env"))
    monkeypatch.setenv("PATH", str(tmp_path))
    result = measure("go", container={"image": "bench:1", "runtime": "podman"})
    assert (result.status, result.reason) == ("not run", f"podman is not installed on {NODE}.")


@pytest.mark.parametrize(
    ("runtime", "maker", "flags"),
    [
        ("docker", "NVIDIA", "run --rm --init --gpus=all"),
        ("podman", "NVIDIA", "run --rm --init --device=nvidia.com/gpu=all"),
        ("apptainer", "AMD", "exec --no-eval --rocm"),
    ],
)
def test_a_container_gets_the_gpus_and_no_other_privilege(runtime, maker, flags):
    image = Image.model_validate({"image": "docker://bench", "runtime": runtime, "flags": "-v=a:b"})
    line = f"{runtime} {flags} -v=a:b docker://bench go"
    assert in_container(image, ["go"], {maker}) == line.split()


def test_pyxis_is_asked_for_through_sruns_flags(tmp_path):
    image = {"runtime": "pyxis", "image": "registry#hpl:1", "flags": "--mpi=pmix"}
    command = {"name": "hpl", "run": "./hpl.sh --dat x", "container": image, "nodes": "all"}
    campaign = parse_campaign({"cluster": {"nodes": "a,b"}, "commands": command})
    spec = Site(campaign, on_slurm=True).cases({})[-1].spec
    words = command_line(Launch(transport="slurm"), spec, tmp_path, "/shared/run")
    assert {"srun", "--ntasks=2", "--unset=OMP_NUM_THREADS"} <= set(words)
    assert " ".join(words).endswith(
        "--container-image=registry#hpl:1 --container-mounts=/shared/run:/shared/run "
        "--container-workdir=/shared/run --mpi=pmix -- ./hpl.sh --dat x"
    )
    with pytest.raises(SeatrialError, match="cannot mount"):
        command_line(Launch(transport="slurm"), spec, tmp_path, "/shared/a,b")
