"""The command lines that start processes, for ssh, srun and each MPI's own launcher."""

import ctypes.util
import math
import os
import re
import shlex
import socket
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from seatrial.core.benchmark import Benchmark
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.containers import CODE_FOLDER
from seatrial.core.execution.launch import Launch
from seatrial.core.spec import Spec
from seatrial.core.system.job_variables import outside_the_job, with_whole_nodes
from seatrial.core.system.machine import is_this_machine, node_name
from seatrial.core.system.mpi_install import Mpi, bundled

WATCH_PARENT = "SEATRIAL_WATCH_PARENT"  # set for a process that must end when its input does
CONTAINED = "SEATRIAL_CONTAINED"  # set for a process that its launcher may be unable to end
WORKING_FOLDER = "SEATRIAL_WORKING_FOLDER"  # for a process that ssh starts in the home folder
SCRATCH = "SEATRIAL_SCRATCH"  # where the processes of a case on GPUs leave their logs
_RANK = "seatrial.cli.rank"
_PASSED_ON = ("LD_LIBRARY_PATH", "PYTHONPATH")
_PLUGINS = {"openmpi": "pmix", "cray": "cray_shasta"}  # srun's; for any other MPI it is pmi2
# MPICH's map of ranks to nodes must fit 1,024 bytes. It has an entry of up to 16 for each run of
# neighbouring nodes with the same number of ranks.
_MOST_RUNS = 60
# With these, a job has fewer CPUs than its nodes.
_HIDES_CPUS = re.compile(r"-S|--((core|thread)-spec|threads-per-core|hint)")


@dataclass(frozen=True)
class _Layout:
    """Ranks go to the nodes in blocks. Dealt in turn, each round would be an entry of the map."""

    counts: dict[str, int]
    bound: bool
    scratch: Path

    @property
    def ranks(self) -> int:
        return sum(self.counts.values())

    @property
    def is_local(self) -> bool:
        return all(map(is_this_machine, self.counts))

    @property
    def per_node(self) -> int | None:
        """None if the nodes have different numbers of ranks."""
        first, *others = set(self.counts.values())
        return None if others else first

    def each_ranks_node(self) -> list[str]:
        return [node for node, count in self.counts.items() for _ in range(count)]

    def file(self, lines: list[str]) -> str:
        """The names of a thousand nodes can be too long for one argument."""
        (path := self.scratch / "hosts").write_text("".join(f"{line}\n" for line in lines))
        return str(path)


def _overflows_the_map(counts: Iterable[int]) -> bool:
    return len(list(groupby(counts))) > _MOST_RUNS


def python(
    module: str,
    *arguments: str,
    variables: Mapping[str, str] | None = None,
    env: Mapping[str, str] | None = None,
) -> list[str]:
    """A program of ours, with our `variables` and a spec's `env`.

    The command `env` carries them, since each launcher has its own way. So they are also in place
    for the dynamic loader, and for libraries that read them as they load.
    """
    ours = {x: os.environ[x] for x in _PASSED_ON if x in os.environ} | dict(variables or {})
    # -P: a file in the user's folder must not shadow a module.
    return ["env", *assignments(ours, env or {}), sys.executable, "-P", "-m", module, *arguments]


def assignments(ours: Mapping[str, str], env: Mapping[str, str]) -> list[str]:
    """A spec's `env` wins. Its search paths go before ours, by which a rank finds MPI and us."""
    both = {**ours, **env}
    for name in (x for x in _PASSED_ON if x in ours and x in env):
        both[name] = os.pathsep.join(filter(None, [env[name], ours[name]]))
    return [f"{name}={value}" for name, value in both.items()]


def on_node(launch: Launch, node: str, program: list[str], *, all_cores: bool = False) -> list[str]:
    """One process, with no MPI. Outside a job, SLURM gives it one core without `all_cores`."""
    if launch.transport == "slurm":
        place = ["--nodes=1", "--ntasks=1", f"--nodelist={node}", "--cpu-bind=none", "--mpi=none"]
        return [*_srun(launch, 1 if all_cores else None), *place, *program]
    if is_this_machine(node):  # A user's program may run a launcher of its own.
        return [*outside_the_job(for_pals=bool(launch.mpi and launch.mpi.uses_pals)), *program]
    # Nothing on the far side notices when ssh ends, so the process has to see to that itself.
    program = ["env", f"{WATCH_PARENT}=1", *program]
    if launch.time_limit_s:
        program = ["timeout", "-s", "KILL", str(math.ceil(launch.time_limit_s) + 5), *program]
    return ["ssh", *launch.ssh_arguments(), "--", node, shlex.join(program)]


def on_each_node(
    launch: Launch, nodes: Sequence[str], program: list[str], scratch: Path
) -> list[str]:
    """One SLURM step, with a process on each node, that goes on when it loses some."""
    hosts = _Layout(dict.fromkeys(nodes, 1), False, scratch).file(list(nodes))
    shape = [f"--nodes={len(nodes)}", f"--ntasks={len(nodes)}", "--ntasks-per-node=1"]
    place = [f"--nodelist={hosts}", "--distribution=block", "--cpu-bind=none", "--mpi=none"]
    return [
        *_srun(launch, 1),
        "--kill-on-bad-exit=0",
        "--no-kill",
        "--wait=0",
        *shape,
        *place,
        *program,
    ]


def require_here(launch: Launch, spec: Spec) -> None:
    if launch.transport == "local" and spec.nodes != (node_name(),):
        raise SeatrialError(
            f"This spec is for {', '.join(spec.nodes)}, and this machine is {node_name()}. "
            "Add --here to measure this machine instead."
        )


def mpi_launcher(launch: Launch, mpi: Mpi, spec: Spec, scratch: Path, *, bound: bool) -> list[str]:
    """What goes before the program of a spec's ranks. `bound` gives each rank one core."""
    counts = spec.ranks_by_node()
    if launch.transport == "slurm":
        return _srun_ranks(launch, mpi, _Layout(counts, bound, scratch))
    if not mpi.launcher:
        raise SeatrialError(
            f"{mpi.name} needs srun or PALS to start its ranks. Add cluster.slurm to the campaign, "
            "or load the module cray-pals."
        )
    if launch.transport == "ssh":  # Other hosts cannot call this one back as "localhost".
        counts = {socket.gethostname() if is_this_machine(x) else x: n for x, n in counts.items()}
    launcher = _pals if mpi.uses_pals else _mpirun if mpi.kind == "openmpi" else _hydra
    words = launcher(launch, mpi, _Layout(counts, bound, scratch))
    return [*outside_the_job(for_pals=mpi.uses_pals), *words]


def case_command(
    launch: Launch, benchmark: Benchmark, spec: Spec, scratch: Path, campaign_dir: Path
) -> list[str]:
    require_here(launch, spec)
    mpi = launch.mpi or (bundled() if benchmark.mpi else None)
    folders = [str(scratch), str(campaign_dir)]
    variables = mpi_variables(launch, mpi, scratch) if mpi else {}
    # Cray MPICH aborts if a site turns this on, and the program is not linked to its GPU library.
    if mpi and mpi.kind == "cray" and "mpi_gtl" not in os.environ.get("LD_PRELOAD", ""):
        variables["MPICH_GPU_SUPPORT_ENABLED"] = "0"
    if benchmark.gpus:
        variables[SCRATCH] = str(scratch)
    rank = python(_RANK, *folders, variables=variables, env=spec.env)
    if benchmark.on_driver:
        return rank
    if not (benchmark.mpi and mpi):
        if launch.transport == "ssh":
            rank = ["env", f"{WORKING_FOLDER}={Path.cwd()}", *rank]
        return on_node(launch, spec.nodes[0], rank, all_cores=True)
    start = mpi_launcher(launch, mpi, spec, scratch, bound=benchmark.packed)
    if container := launch.container:
        if container.is_sealed:
            start.append("-pmi-port")
        # The image's own MPI library is used. The host's might not even load there.
        ours = {"PYTHONPATH": CODE_FOLDER, CONTAINED: "1"}
        # In a user namespace of its own, a rank may not reach into another's files or memory.
        ours |= {"UCX_POSIX_USE_PROC_LINK": "n", "MPIR_CVAR_CH4_CMA_ENABLE": "0"}
        ours["UCX_TLS"] = os.environ.get("UCX_TLS", "^cma")
        inside = ["env", "-u", "MPI4PY_LIBMPI", *assignments(ours, spec.env)]
        inside += [container.python, "-P", "-m", _RANK, *folders]
        # One folder above the scratch, so that its removal is seen inside.
        rank = container.rank_command([str(scratch.parent), *launch.mounts], inside)
    return [*start, *launch.launcher_flags, *rank]


def mpi_variables(launch: Launch, mpi: Mpi, scratch: Path) -> dict[str, str]:
    variables = {"MPI4PY_LIBMPI": mpi.library}
    if launch.transport == "slurm" and mpi.kind == "intel":
        found = os.environ.get("I_MPI_PMI_LIBRARY") or ctypes.util.find_library("pmi2")
        variables |= {"I_MPI_PMI_LIBRARY": found} if found else {}
    # mpi4py is linked to MPICH's own name for the library, which Debian and others change. Cray's
    # file of that name is only a link to one with the compiler in its name.
    is_renamed = mpi.kind == "mpich" and not Path(mpi.library).name.startswith("libmpi.so")
    if is_renamed or mpi.kind in ("cray", "pals"):
        (scratch / "libmpi.so.12").symlink_to(mpi.library)
        folders = filter(None, [str(scratch), os.environ.get("LD_LIBRARY_PATH")])
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(folders)
    return variables


def settle_pmix_security() -> None:
    """For a rank to call before MPI starts. Only there can it see what srun's server offers.

    A PMIx that was built without munge, as conda-forge's is, aborts if the server names it first.
    """
    if {"munge", "native"} <= set(os.environ.get("PMIX_SECURITY_MODE", "").split(",")):
        os.environ.setdefault("PMIX_MCA_psec", "native")


def _is_in_a_job() -> bool:
    return "SLURM_JOB_ID" in os.environ


def _srun(launch: Launch, most_ranks: int | None) -> list[str]:
    """A step has all of its job's CPUs on a node, unless something implies --exact.

    --cpus-per-task does, but not beside --overcommit, which also lets emulated accelerators
    outnumber the CPUs. `most_ranks` is the most on one node, and None if one core will do.
    """
    conf = ["env", f"SLURM_CONF={launch.slurm_conf}"] if launch.slurm_conf else []
    if _is_in_a_job():
        # The user's shell may be a step that holds every CPU. Our locks keep the cases apart.
        flags = ["--overlap", "--overcommit"] if launch.in_allocation else ["--overcommit"]
    elif most_ranks is None:
        flags = list(launch.allocation)
    elif most_ranks <= (launch.cpus or 0) and not any(map(_HIDES_CPUS.match, launch.allocation)):
        # srun's own --exclusive implies --exact, so the job asks for every CPU by number.
        flags = ["--exclusive=user" if x == "--exclusive" else x for x in launch.allocation]
        flags.append(f"--mincpus={launch.cpus}")
    else:
        flags = [*launch.allocation, "--overcommit"]
    start = ["srun", "--quiet", "--export=ALL", "--kill-on-bad-exit=1"]
    return [*with_whole_nodes(), *conf, *start, *flags]


def _srun_ranks(launch: Launch, mpi: Mpi, layout: _Layout) -> list[str]:
    plugin, variables = launch.mpi_plugin or _PLUGINS.get(mpi.kind, "pmi2"), []
    most = max(layout.counts.values())
    if layout.per_node:
        lines, order = list(layout.counts), "block"
        shape = [f"--nodes={len(lines)}", f"--ntasks-per-node={most}"]
    else:  # SLURM would give the extra ranks to the first nodes in its own order.
        # In any order but that of their names, each node would be an entry of the map.
        layout = replace(layout, counts=dict(sorted(layout.counts.items(), key=_by_name)))
        lines, order, shape = layout.each_ranks_node(), "arbitrary", []
        if _overflows_the_map(layout.counts.values()):  # MPICH then does without the map.
            variables = ["env", "MPIR_CVAR_NOLOCAL=1"]
    return [
        *variables,
        *_srun(launch, most),
        *shape,
        f"--ntasks={layout.ranks}",
        f"--nodelist={layout.file(lines)}",
        f"--distribution={order}",
        f"--cpu-bind={'cores' if layout.bound else 'none'}",
        f"--mpi={plugin}",
    ]


def _by_name(share: tuple[str, int]) -> list[str]:
    """So that node9 comes before node10."""
    return [x.zfill(20) if x.isdigit() else x for x in re.split(r"(\d+)", share[0])]


def _pals(launch: Launch, mpi: Mpi, layout: _Layout) -> list[str]:
    """PALS reaches the nodes through its own daemons, and not through ssh."""
    listed = Path(os.environ.get("PBS_NODEFILE", ""))
    names = listed.read_text(errors="replace").split() if listed.is_file() else []
    in_job = {name.split(".")[0]: name for name in names}  # as PBS spells them
    nodes = list(layout.counts) if layout.per_node else layout.each_ranks_node()
    return [
        mpi.launcher,
        *("--hostfile", layout.file([in_job.get(x.split(".")[0], x) for x in nodes])),
        *("-n", str(layout.ranks)),
        *(("--ppn", str(layout.per_node)) if layout.per_node else ()),
        *("--cpu-bind", "core" if layout.bound else "none"),
        "--no-transfer",  # It would copy the program to every node.
    ]


def _hydra(launch: Launch, mpi: Mpi, layout: _Layout) -> list[str]:
    intel, extra = mpi.kind == "intel", " ".join(launch.ssh_arguments())
    variables = [f"HYDRA_LAUNCHER_EXTRA_ARGS={extra}"]
    binding = ["-bind-to", "core" if layout.bound else "none"]
    if intel:
        variables = [f"I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS={extra}"]
        binding = ["-genv", *(("I_MPI_PIN_DOMAIN", "core") if layout.bound else ("I_MPI_PIN", "0"))]
    shares = list(layout.counts.items())
    if _overflows_the_map(layout.counts.values()):
        shares.sort(key=lambda share: -share[1])
    lines = [f"{node}:{count}" for node, count in shares]
    hosts = layout.file([f"localhost:{layout.ranks}"] if layout.is_local else lines)
    start = ["-bootstrap" if intel else "-launcher", "fork" if layout.is_local else "ssh"]
    place = ["-machinefile" if intel else "-f", hosts, "-n", str(layout.ranks)]
    return ["env", *variables, mpi.launcher, *start, *binding, *place]


def _mpirun(launch: Launch, mpi: Mpi, layout: _Layout) -> list[str]:
    hosts = layout.file([f"{node} slots={count}" for node, count in layout.counts.items()])
    variables = {
        "plm_rsh_args": " ".join(launch.ssh_arguments()),
        "plm_rsh_no_tree_spawn": "1",  # Hosts need not be able to log in to each other.
    }
    return [
        "env",
        # Version 5 launches through PRRTE, which has its own names for these.
        *(f"OMPI_MCA_{name}={value}" for name, value in variables.items()),
        *(f"PRTE_MCA_{name.replace('rsh', 'ssh')}={value}" for name, value in variables.items()),
        mpi.launcher,
        *(["--allow-run-as-root"] if os.geteuid() == 0 else []),
        *("--hostfile", hosts, "-n", str(layout.ranks)),
        *("--map-by", "slot"),
        *("--bind-to", "core:overload-allowed" if layout.bound else "none"),
    ]
