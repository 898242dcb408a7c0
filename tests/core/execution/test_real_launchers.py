"""What each launcher does with our command lines: on this machine, under SLURM and over ssh."""

import os
import re
import subprocess

import psutil
import pytest

from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.site import Site as Planner
from seatrial.cli.one_case import supervise
from seatrial.core.attempts import read_attempts
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.launch import Launch
from seatrial.core.execution.launchers import mpi_launcher, on_node
from seatrial.core.execution.refusals import refusal
from seatrial.core.files import write_whole
from seatrial.core.system.machine import usable_cpus
from seatrial.core.system.mpi_install import bundled, find
from tests.rigs import campaigns, clusters, needs, stand_ins
from tests.rigs.site import CHECKOUT, NODE, Site

SWEEP = {"mpi": campaigns.SWEEP | {"iterations": 2}, "env": campaigns.ENV}
SLURM = Launch(transport="slurm", cpus=2, allocation=("--exclusive",), time_limit_s=300)
THREADS = psutil.cpu_count() // psutil.cpu_count(logical=False)  # of a core
IN_A_JOB = ["salloc", "--quiet", "--exclusive", "--nodes=2", "--ntasks-per-node=1", "-c", "1"]
# Rank 0 asks srun for the map in the words of PMI-1, as MPICH does.
ASK_FOR_THE_MAP = """[ $PMI_RANK = 0 ] || exit 0
ask() { echo "cmd=$1" >&$PMI_FD; read -r answer <&$PMI_FD; }
ask 'init pmi_version=1 pmi_subversion=1'; ask get_my_kvsname
ask "get ${answer##* } key=PMI_process_mapping"; echo "${answer##*value=}"; ask finalize"""


def spec_of(campaign, nodes="node[1-2]"):
    cluster = {"cluster": {"nodes": nodes}}
    return Planner(parse_campaign(campaign | cluster), on_slurm=True).cases({})[-1].spec


def case(site, spec, launch):
    folder = site.results / spec.folder
    write_whole(folder / "spec.json", spec.text())
    write_whole(folder / "launch.json", launch.text())
    return folder


def local_spec(campaign):
    return Planner(parse_campaign(campaign), on_slurm=False).cases({})[-1].spec


LOCAL_SWEEP = {"mpi": SWEEP["mpi"] | {"ranks_per_node": 2}, "env": campaigns.ENV}
LOCAL_COMMAND = {"commands": {"name": "mine", "run": "true", "ranks_per_node": 2}}


@pytest.mark.parametrize("campaign", [LOCAL_SWEEP, LOCAL_COMMAND])
def test_a_refused_flag_is_the_whole_cause(tmp_path, campaign):
    with pytest.raises(SeatrialError) as raised:
        supervise(local_spec(campaign), tmp_path, Launch(launcher_flags=("--mca", "btl", "tcp")))
    assert str(raised.value).startswith("The launcher refused a flag: unrecognized argument mca.")
    assert "found each other" not in str(raised.value)


@pytest.mark.parametrize(
    "line",
    [
        "srun: error: node1: task 0: Exited with exit code 1",
        "srun: error: invalid partition specified: gpu",
        "[mpiexec@head] ui_cmd_cb (mpiexec/pmiserv_pmci.c:51): Launch proxy failed.",
        "ssh: connect to host node1 port 22: No route to host",
    ],
)
def test_other_failures_are_not_taken_for_a_refused_flag(line):
    assert not refusal([line])


@pytest.mark.full
@pytest.mark.parametrize("version", [4, 5])
def test_open_mpis_refusals_are_quoted(version):
    mpi = find(needs.program("mpiexec.openmpi") if version == 4 else str(needs.open_mpi_5()), None)
    for flags in (["--wrong"], ["--map-by", "wrong"]):
        words = [mpi.launcher, "--allow-run-as-root", "-n", "1", *flags, "true"]
        done = subprocess.run(words, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert re.match(r"The launcher refused a flag: .*wrong", refusal(done.stderr.split("\n")))


def test_cray_mpich_runs_under_a_stand_in_for_pals(tmp_path, monkeypatch):
    monkeypatch.setenv("CRAY_MPICH_DIR", str(stand_ins.cray_mpich(tmp_path)))
    monkeypatch.setenv("PATH", str(stand_ins.pals(tmp_path)), prepend=":")
    monkeypatch.setenv("PBS_JOBID", "7.server")
    spec, launch = local_spec(LOCAL_SWEEP), Launch(mpi=find("cray", None))
    provenance = supervise(spec, tmp_path / "case", launch).provenance
    assert "--no-transfer" in provenance.command
    assert provenance.variables == {NODE: campaigns.ENV}
    with pytest.raises(SeatrialError, match="refused a flag: unrecognized option '--mca'"):
        supervise(spec, tmp_path, launch.model_copy(update={"launcher_flags": ("--mca",)}))
    srun_only = Launch(mpi=find("cray", None).model_copy(update={"launcher": ""}))
    with pytest.raises(SeatrialError, match="needs srun or PALS"):
        supervise(spec, tmp_path, srun_only)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with clusters.slurm(Site(tmp_path_factory.mktemp("site")), nodes=2) as site:
        yield site


@pytest.fixture
def slurm(cluster, tmp_path):
    return clusters.beside(cluster, tmp_path)


def as_in_a_job(slurm, monkeypatch, **variables):
    """For commands that are put together here, and then run in the job."""
    slurm.prefix += IN_A_JOB
    slurm.environment |= variables
    of_the_job = {"SLURM_JOB_ID": "1", "SLURM_NTASKS_PER_NODE": "1", "SLURM_CPUS_PER_TASK": "1"}
    monkeypatch.setattr(os, "environ", os.environ | of_the_job | variables)


def srun(slurm, ranks):
    spec = spec_of(SWEEP).model_copy(update={"ranks": ranks})
    return mpi_launcher(SLURM, bundled(), spec, slurm.folder, bound=False)


def printed(slurm, *words):
    return [line for line in slurm.run(*words).splitlines() if not line.startswith("srun: ")]


@pytest.mark.full
def test_the_process_map_does_not_grow_with_the_ranks(slurm, monkeypatch):
    """Dealt in turn, 128 ranks a node are more than the 1,024 bytes that MPICH can read."""
    as_in_a_job(slurm, monkeypatch)
    ask = ["bash", "-c", ASK_FOR_THE_MAP]
    assert printed(slurm, *srun(slurm, 256), *ask) == ["(vector,(0,2,128))"]
    (uneven,) = printed(slurm, *srun(slurm, 7), *ask)
    assert re.fullmatch(r"\(vector(,\(\d+,\d+,\d+\)){1,2}\)", uneven)


@pytest.mark.full
@pytest.mark.parametrize("in_a_job", [True, False])
def test_every_step_is_given_all_of_its_nodes_cpus(slurm, monkeypatch, in_a_job):
    """The cluster confines nothing, so this reads what SLURM's controller gave the step."""
    if in_a_job:  # SLURM 23.11 reads SLURM_CPUS_PER_TASK as 22.05 reads the first of these.
        as_in_a_job(slurm, monkeypatch, SRUN_CPUS_PER_TASK="1", SLURM_EXACT="1")
    show = ["printenv", "SLURM_CPUS_ON_NODE"]
    assert printed(slurm, *on_node(SLURM, "node2", show, all_cores=True)) == ["2"]
    for ranks in (2, 3, 6) if in_a_job else (2, 3):
        assert printed(slurm, *srun(slurm, ranks), *show) == ["2"] * ranks


@pytest.mark.full
@pytest.mark.parametrize(
    "campaign",
    [
        {"node": {"benchmarks": "cpu-stream"}},
        {"commands": {"name": "mine", "run": "true", "nodes": "all"}},
        {"mpi": SWEEP["mpi"] | {"ranks_per_node": THREADS + 1}},
    ],
    ids=["one process", "command", "bound ranks"],
)
def test_a_case_on_one_core_of_its_node_gives_no_number(slurm, campaign):
    # SLURM must be said to have more CPUs than the threads of one core.
    least = 2 * THREADS
    if len(usable_cpus()) < least:
        pytest.skip("this machine has one core")
    confine = f"os.sched_setaffinity(0, [{min(usable_cpus())}])"
    slurm.plant(f"if os.uname().nodename == 'node2': {confine}")
    spec = spec_of(campaign, "node2" if "node" in campaign or "mpi" in campaign else "node[1-2]")
    folder = case(slurm, spec, SLURM.model_copy(update={"cpus": least}))
    slurm.prefix += IN_A_JOB
    assert re.match(r"It was confined to 1 of the \d+ CPUs of node2, and", slurm.refusal(folder))
    assert read_attempts(folder)[-1].defect is None


@pytest.mark.full
def test_sruns_refusals_are_quoted(slurm):
    for flag in ("--wrong", "--mpi=wrong", "--cpu-bind=wrong", "--ntasks=wrong", "-pwrong"):
        said = refusal(slurm.run("srun", flag, "true", fails=True).splitlines())
        is_flag = said.startswith("The launcher refused a flag") and "wrong" in said
        assert said.startswith("SLURM refused to start it") if flag == "-pwrong" else is_flag


@pytest.mark.full
def test_without_pyxis_its_flag_is_named(slurm):
    image = {"runtime": "pyxis", "image": "hpl.sqsh"}
    spec = spec_of({"commands": {"name": "hpl", "run": "xhpl", "container": image}}, "node1")
    cause = slurm.refusal(case(slurm, spec, SLURM))
    assert cause.startswith("The launcher refused a flag: unrecognized option '--container-image")


@pytest.mark.full
def test_open_mpi_5_runs_under_srun_with_pmix(slurm):
    launch = SLURM.model_copy(update={"mpi": find(str(needs.open_mpi_5()), None)})
    if "pmix_v" not in slurm.run("srun", "--mpi=list"):
        pytest.skip("SLURM cannot load its PMIx plugin; install libpmix-dev")
    slurm.prefix += IN_A_JOB
    result = slurm.measure(case(slurm, spec_of(SWEEP), launch))
    assert result.provenance.versions["mpi"].startswith("Open MPI 5.")
    assert "--mpi=pmix" in result.provenance.command
    assert result.checks[0].evidence == "1 on each of node[1-2]"
    assert result.checks[1].name == "the cores that it got"
    assert result.provenance.variables == {"node[1-2]": campaigns.ENV}


@pytest.mark.full
def test_open_mpi_goes_over_ssh_from_inside_an_allocation(slurm):
    mpi = find(needs.program("mpiexec.openmpi"), None)
    needs.program("sshd", "/usr/sbin/sshd")
    ssh = clusters.SSH | {"ssh_flags": clusters.SSH["ssh_flags"].split()}
    launch = Launch(transport="ssh", mpi=mpi, time_limit_s=120, **ssh)
    slurm.prefix += [*IN_A_JOB, str(CHECKOUT / "tests/rigs/ssh-sandbox"), "2"]
    result = slurm.measure(case(slurm, spec_of(SWEEP, "host[1-2]"), launch))
    assert result.checks[0].evidence == "1 on each of host[1-2]"
    assert result.provenance.variables == {"host[1-2]": campaigns.ENV}


@pytest.mark.full
def test_a_command_gets_the_variables_and_each_nodes_own_are_recorded(slurm):
    slurm.plant("if os.uname().nodename == 'node2': os.environ['NCCL_IB_HCA'] = 'mlx5_9'")
    env = campaigns.ENV | {"OMP_NUM_THREADS": "77"}
    command = {"name": "mine", "run": ["printenv", *env], "nodes": "all"}
    folder = case(slurm, spec_of({"commands": command, "env": env}), SLURM)
    slurm.prefix += IN_A_JOB
    recorded = slurm.measure(folder).provenance.variables
    assert recorded == {"node1": env, "node2": env | {"NCCL_IB_HCA": "mlx5_9"}}
    lines = (folder / "log.txt").read_text().splitlines()
    assert [lines.count(value) for value in env.values()] == [2] * len(env)


# gloo logs nothing, so this writes what NCCL would. Then one node fails while the other hangs.
AS_NCCL = """
if "--multiprocessing-fork" in sys.orig_argv:
    import pathlib, time, torch.distributed
    def start(*arguments, rank, **more):
        line = ["NCCL INFO Bootstrap", "NCCL WARN NET/IB : Got completion with error 12"][rank]
        pathlib.Path(os.environ["NCCL_DEBUG_FILE"]).write_text(f"n:1:1 [0] {line}\\n")
        while not (rank and list(pathlib.Path(os.environ["SEATRIAL_SCRATCH"]).glob("*rank0.log"))):
            time.sleep(0.1)
        raise RuntimeError("unhandled system error")
    torch.distributed.init_process_group = start
"""


@needs.without_gpu
@pytest.mark.full
def test_a_failed_job_keeps_the_logs_of_nccl_from_every_node(slurm):
    slurm.plant(AS_NCCL)
    spec = spec_of({"node": {"benchmarks": "nccl-bw", "collectives": {"nodes": 2}}})
    slurm.prefix += IN_A_JOB
    cause = slurm.refusal(folder := case(slurm, spec, SLURM))
    assert "NCCL warned on node2: NET/IB : Got completion with error 12." in cause
    logs = {path.name: path.read_text() for path in folder.glob("nccl/*/*")}
    assert logs.keys() == {"node1-rank0.log", "node2-rank1.log"}
    assert "Bootstrap" in logs["node1-rank0.log"]
