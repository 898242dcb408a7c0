"""The command lines, as each launcher's manual has them. Nothing is started."""

import os
import shlex
import socket
import sys
from itertools import pairwise

import pytest

from seatrial.core.benchmark import Benchmark
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.containers import Container
from seatrial.core.execution.launch import Launch
from seatrial.core.execution.launchers import case_command, on_node, settle_pmix_security
from seatrial.core.spec import Spec
from seatrial.core.system.mpi_install import Mpi, bundled
from tests.rigs.campaigns import AWKWARD
from tests.rigs.site import NODE

PYTHON = [sys.executable, "-P", "-m", "seatrial.cli.rank"]
SSH = "-i key -l me -o BatchMode=yes -o ConnectTimeout=20 -o ServerAliveInterval=15"
SRUN = "srun --quiet --export=ALL --kill-on-bad-exit=1"
LAUNCHES = {
    "local": {},
    "ssh": {"ssh_user": "me", "ssh_flags": ("-i", "key")},
    "slurm": {"allocation": ("--partition=p",)},
}


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {"PATH": os.environ["PATH"]})
    monkeypatch.setattr(os, "geteuid", lambda: 1000)


def launch(transport, kind=None, library="/mpi/libmpi.so.12", **fields):
    mpi = kind and Mpi(kind=kind, version="1", launcher="/mpi/mpiexec", library=library)
    return Launch(transport=transport, mpi=mpi, **LAUNCHES[transport], **fields)


@pytest.fixture
def command(tmp_path):
    """Gives the launcher's words, the lines of its host file, and what each rank runs."""

    def build(launch, nodes=("a", "b"), ranks=4, shares=None, **traits):
        names = {"suite": "s", "method": 1}
        benchmark = Benchmark(name="b", module="m", **names, **{"mpi": True} | traits)
        sizes = {"nodes": nodes, "ranks": ranks, "shares": shares}
        spec = Spec(benchmark="b", case="c", scale=None, settings={}, **names, **sizes)
        words = case_command(launch, benchmark, spec, tmp_path, tmp_path.parent)
        words = [x.replace(f"{tmp_path}/hosts", "HOSTS") for x in words]
        rank_starts = max(index for index, word in enumerate(words) if word == "env")
        assert words[-2:] == [str(tmp_path), str(tmp_path.parent)]
        hosts = tmp_path / "hosts"
        lines = hosts.read_text().splitlines() if hosts.exists() else None
        return words[:rank_starts], lines, words[rank_starts:-2]

    return build


def hydra(start, binding, hosts="-f", variable="HYDRA_LAUNCHER_EXTRA_ARGS"):
    flags = f"/mpi/mpiexec {start} {binding} {hosts} HOSTS -n 4"
    return ["env", f"{variable}={SSH}", *flags.split()]


def intel(binding):
    variable = "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"
    return hydra("-bootstrap ssh", f"-genv {binding}", "-machinefile", variable)


def mpirun(binding):
    variables = [f"OMPI_MCA_plm_rsh_args={SSH}", "OMPI_MCA_plm_rsh_no_tree_spawn=1"]
    variables += [f"PRTE_MCA_plm_ssh_args={SSH}", "PRTE_MCA_plm_ssh_no_tree_spawn=1"]
    flags = f"/mpi/mpiexec --hostfile HOSTS -n 4 --map-by slot --bind-to {binding}"
    return ["env", *variables, *flags.split()]


def srun(distribution, binding, plugin, shape="--nodes=2 --ntasks-per-node=2"):
    ranks = f"{shape} --ntasks=4 --nodelist=HOSTS --distribution={distribution}"
    return f"{SRUN} --partition=p --overcommit {ranks} --cpu-bind={binding} --mpi={plugin}".split()


def pals(place, binding):
    return f"/mpi/mpiexec --hostfile HOSTS {place} --cpu-bind {binding} --no-transfer".split()


# How four ranks lie on the nodes a and b.
EVEN, PACKED, UNEVEN = {}, {"packed": True}, {"shares": (1, 3)}


@pytest.mark.parametrize(
    ("transport", "kind", "layout", "launcher", "hosts"),
    [
        ("ssh", "mpich", EVEN, hydra("-launcher ssh", "-bind-to none"), ["a:2", "b:2"]),
        ("ssh", "mpich", PACKED, hydra("-launcher ssh", "-bind-to core"), ["a:2", "b:2"]),
        ("ssh", "mpich", UNEVEN, hydra("-launcher ssh", "-bind-to none"), ["a:1", "b:3"]),
        ("ssh", "intel", EVEN, intel("I_MPI_PIN 0"), ["a:2", "b:2"]),
        ("ssh", "intel", PACKED, intel("I_MPI_PIN_DOMAIN core"), ["a:2", "b:2"]),
        ("ssh", "intel", UNEVEN, intel("I_MPI_PIN 0"), ["a:1", "b:3"]),
        ("ssh", "openmpi", EVEN, mpirun("none"), ["a slots=2", "b slots=2"]),
        ("ssh", "openmpi", PACKED, mpirun("core:overload-allowed"), ["a slots=2", "b slots=2"]),
        ("ssh", "openmpi", UNEVEN, mpirun("none"), ["a slots=1", "b slots=3"]),
        ("ssh", "cray", EVEN, pals("-n 4 --ppn 2", "none"), ["a", "b"]),
        ("ssh", "pals", PACKED, pals("-n 4 --ppn 2", "core"), ["a", "b"]),
        ("ssh", "cray", UNEVEN, pals("-n 4", "none"), ["a", "b", "b", "b"]),
        ("slurm", "mpich", EVEN, srun("block", "none", "pmi2"), ["a", "b"]),
        ("slurm", "intel", EVEN, srun("block", "none", "pmi2"), ["a", "b"]),
        ("slurm", "openmpi", EVEN, srun("block", "none", "pmix"), ["a", "b"]),
        ("slurm", "cray", EVEN, srun("block", "none", "cray_shasta"), ["a", "b"]),
        ("slurm", "mpich", PACKED, srun("block", "cores", "pmi2"), ["a", "b"]),
        ("slurm", "mpich", UNEVEN, srun("arbitrary", "none", "pmi2", ""), ["a", "b", "b", "b"]),
    ],
)
def test_ranks_are_placed_in_each_launchers_words(
    command, transport, kind, layout, launcher, hosts
):
    flags = ("--mine", "two words")
    start, lines, rank = command(launch(transport, kind, launcher_flags=flags), **layout)
    assert (start, lines) == ([*launcher, *flags], hosts)
    assert (rank[:2], rank[-4:]) == (["env", "MPI4PY_LIBMPI=/mpi/libmpi.so.12"], PYTHON)


@pytest.mark.parametrize(
    ("kind", "pair", "hosts"),
    [
        ("mpich", ("-launcher", "fork"), "localhost:4"),
        ("intel", ("-bootstrap", "fork"), "localhost:4"),
        ("openmpi", ("--hostfile", "HOSTS"), f"{NODE} slots=4"),
    ],
)
def test_on_this_machine_no_launcher_uses_ssh_or_a_schedulers_hosts(command, kind, pair, hosts):
    start, lines, _ = command(launch("local", kind), nodes=(NODE,))
    assert {pair, ("-n", "4")} <= set(pairwise(start))
    assert lines == [hosts]


def test_srun_is_told_each_ranks_node_if_the_ranks_do_not_divide(command):
    start, lines, _ = command(launch("slurm", "mpich"), nodes=("b", "a"), ranks=5)
    assert "--distribution=arbitrary" in start
    assert lines == ["a", "a", "b", "b", "b"]


def test_shares_too_ragged_for_mpichs_map_are_sorted_or_do_without_it(command):
    nodes = tuple(f"n{x}" for x in range(200, 0, -1))
    ragged = {"nodes": nodes, "ranks": 300, "shares": (1, 2) * 100}
    _, lines, _ = command(launch("ssh", "mpich"), **ragged)
    assert [line[-1] for line in lines] == ["2"] * 100 + ["1"] * 100
    start, lines, _ = command(launch("slurm", "mpich"), **ragged)
    assert start[:2] == ["env", "MPIR_CVAR_NOLOCAL=1"]
    assert list(dict.fromkeys(lines)) == [*reversed(nodes)]
    assert command(launch("slurm", "mpich"), nodes=nodes, ranks=300)[0][0] == "srun"


@pytest.mark.parametrize(
    ("more", "ranks", "flags"),
    [
        ((), 6, "--exclusive=user --mincpus=8 --nodes=2 --ntasks-per-node=3"),
        ((), 18, "--exclusive --overcommit --nodes=2"),
        (("--core-spec=2",), 6, "--exclusive --core-spec=2 --overcommit --nodes=2"),
    ],
)
def test_outside_a_job_srun_asks_for_every_cpu(command, more, ranks, flags):
    alone = Launch(transport="slurm", allocation=("--exclusive", *more), cpus=8)
    assert " ".join(command(alone, ranks=ranks)[0]).startswith(f"{SRUN} {flags} ")
    assert "--exclusive" in on_node(alone, "a", [])  # The preflight must never ask for too many.


OF_JOBS = {
    "SLURM_JOBID": "7",
    "SLURM_NODELIST": "z",
    "HYDRA_BOOTSTRAP": "slurm",
    "PMI_FD": "5",
    "PMIX_RANK": "0",
    "PBS_JOBID": "7.server",
    "LSB_MCPU_HOSTS": "z 4",
    "PALS_PPN": "64",
}
OF_THE_USER = {"SLURM_CONF": "/c", "SLURM_CONF_SERVER": "s", "PMIX_MCA_psec": "native"}


@pytest.mark.parametrize("mpi", [True, False])
@pytest.mark.parametrize(
    ("kind", "kept"), [("openmpi", "PALS_PPN"), ("intel", "PALS_PPN"), ("cray", "PBS_JOBID")]
)
def test_outside_slurm_no_job_steers_a_launcher_but_pals_keeps_pbs(command, mpi, kind, kept):
    os.environ.update(OF_JOBS | OF_THE_USER)
    start, _, _ = command(launch("local", kind), nodes=(NODE,), mpi=mpi)
    assert {name for flag, name in pairwise(start) if flag == "-u"} == OF_JOBS.keys() - {kept}


def test_pals_is_given_the_hosts_as_pbs_spells_them(command, tmp_path):
    (tmp_path / "job").write_text("c.hsn.site\nb.hsn.site\na.hsn.site\n")
    os.environ["PBS_NODEFILE"] = str(tmp_path / "job")
    assert command(launch("ssh", "pals"))[1] == ["a.hsn.site", "b.hsn.site"]


@pytest.mark.parametrize(("preload", "is_off"), [("", True), ("libmpi_gtl_cuda.so", False)])
def test_cray_mpich_takes_gpu_buffers_only_with_its_gpu_library(command, preload, is_off):
    os.environ["LD_PRELOAD"] = preload
    assert ("MPICH_GPU_SUPPORT_ENABLED=0" in command(launch("slurm", "cray"))[2]) == is_off


@pytest.mark.parametrize(
    ("given", "chosen"),
    [
        ({"PMIX_SECURITY_MODE": "munge,native"}, "native"),
        ({"PMIX_SECURITY_MODE": "munge"}, None),
        ({"PMIX_SECURITY_MODE": "munge,native", "PMIX_MCA_psec": "munge"}, "munge"),
    ],
)
def test_native_security_is_chosen_only_if_it_is_offered_and_nothing_else_was(given, chosen):
    os.environ.update(given)
    settle_pmix_security()
    assert dict(os.environ).get("PMIX_MCA_psec") == chosen


def test_inside_a_job_srun_starts_a_step_with_the_campaigns_plugin(command, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    start, _, _ = command(launch("slurm", "openmpi", mpi_plugin="pmix_v4", slurm_conf="/s.conf"))
    assert start[:3] == ["env", "SLURM_CONF=/s.conf", "srun"]
    assert start[-1] == "--mpi=pmix_v4"
    assert "--partition=p" not in start


@pytest.mark.parametrize(
    ("transport", "kind", "is_told"),
    [("slurm", "intel", True), ("ssh", "intel", False), ("slurm", "mpich", False)],
)
def test_only_intel_mpi_under_srun_is_told_the_pmi_library(
    command, monkeypatch, transport, kind, is_told
):
    monkeypatch.setenv("I_MPI_PMI_LIBRARY", "/pmi2.so")
    assert ("I_MPI_PMI_LIBRARY=/pmi2.so" in command(launch(transport, kind))[2]) == is_told


def test_over_ssh_this_machine_goes_by_a_name_that_others_can_reach(command):
    _, lines, _ = command(launch("ssh", "mpich"), nodes=("localhost", "b"))
    assert lines == [f"{socket.gethostname()}:2", "b:2"]


def test_open_mpi_is_allowed_to_run_as_root(command, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert "--allow-run-as-root" in command(launch("ssh", "openmpi"))[0]


def test_a_launch_that_names_no_mpi_uses_the_wheels(command):
    start, _, rank = command(launch("local"), nodes=(NODE,))
    assert bundled().launcher in start
    assert f"MPI4PY_LIBMPI={bundled().library}" in rank


def test_ranks_get_the_users_paths_and_a_renamed_mpich_under_its_own_name(
    command, monkeypatch, tmp_path
):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/cuda")
    monkeypatch.setenv("PYTHONPATH", "/mine")
    _, _, rank = command(launch("ssh", "mpich", "/usr/lib/libmpich.so.12"))
    assert {f"LD_LIBRARY_PATH={tmp_path}:/cuda", "PYTHONPATH=/mine"} <= set(rank)
    assert os.readlink(tmp_path / "libmpi.so.12") == "/usr/lib/libmpich.so.12"


@pytest.mark.parametrize(("runtime", "needs_port"), [("docker", True), ("apptainer", False)])
def test_in_a_container_the_launcher_stays_outside(command, runtime, needs_port):
    container = Container(image="docker://image", runtime=runtime, python="python9")
    start, _, rank = command(launch("ssh", "mpich", container=container, mounts=("/data",)))
    assert start.index("/mpi/mpiexec") < start.index(runtime)
    assert ("-pmi-port" in start) == needs_port
    assert "--mount=type=bind,source=/data,destination=/data" in start
    assert (rank[:3], rank[-4:]) == (["env", "-u", "MPI4PY_LIBMPI"], ["python9", *PYTHON[1:]])


@pytest.mark.parametrize("transport", ["ssh", "slurm"])
def test_a_step_on_the_driver_needs_no_launcher(command, transport):
    assert command(launch(transport), mpi=False, on_driver=True) == ([], None, ["env", *PYTHON])


def test_a_case_without_mpi_runs_on_its_node(command):
    start, _, _ = command(launch("slurm"), nodes=("b",), ranks=1, mpi=False)
    assert start == on_node(launch("slurm"), "b", [], all_cores=True)


def test_another_nodes_spec_is_refused_on_this_machine(command):
    with pytest.raises(SeatrialError, match=f"for a, b, and this machine is {NODE}"):
        command(launch("local", "mpich"))


PROGRAM = ["program", AWKWARD]
ONE_TASK = "--partition=p --nodes=1 --ntasks=1 --nodelist={} --cpu-bind=none --mpi=none"


@pytest.mark.parametrize(
    ("transport", "node", "prefix"),
    [
        ("local", NODE, ""),
        ("ssh", NODE, ""),
        ("slurm", "a", f"{SRUN} {ONE_TASK.format('a')}"),
        ("slurm", NODE, f"{SRUN} {ONE_TASK.format(NODE)}"),
    ],
)
def test_one_process_starts_directly_or_under_srun(transport, node, prefix):
    assert on_node(launch(transport), node, PROGRAM) == [*prefix.split(), *PROGRAM]


@pytest.mark.parametrize(("limit_s", "timeout"), [(None, ""), (59.5, "timeout -s KILL 65")])
def test_over_ssh_a_process_is_quoted_and_ends_by_itself(limit_s, timeout):
    *ssh, remote = on_node(launch("ssh", time_limit_s=limit_s), "a", PROGRAM)
    assert ssh == ["ssh", *SSH.split(), "--", "a"]
    assert shlex.split(remote) == [*timeout.split(), "env", "SEATRIAL_WATCH_PARENT=1", *PROGRAM]
