"""The command lines that start processes, for ssh, srun and each MPI's own launcher."""

import ctypes.util
import math
import os
import shlex
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

from seatrial.core.benchmark import Benchmark
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.containers import CODE_FOLDER
from seatrial.core.execution.launch import Launch
from seatrial.core.spec import Spec
from seatrial.core.system.machine import is_this_machine, node_name
from seatrial.core.system.mpi_install import Mpi, bundled

WATCH_PARENT = "SEATRIAL_WATCH_PARENT"  # set for a process that must end when its input does
CONTAINED = "SEATRIAL_CONTAINED"  # set for a process that its launcher may be unable to end
WORKING_FOLDER = "SEATRIAL_WORKING_FOLDER"  # for a process that ssh starts in the home folder
_RANK = "seatrial.cli.rank"
_PASSED_ON = ("LD_LIBRARY_PATH", "PYTHONPATH")


@dataclass(frozen=True)
class _Layout:
    counts: dict[str, int]
    cyclic: bool
    bound: bool
    scratch: Path

    @property
    def ranks(self) -> int:
        return sum(self.counts.values())

    @property
    def is_local(self) -> bool:
        return all(map(is_this_machine, self.counts))

    def file(self, lines: list[str]) -> str:
        """The names of a thousand nodes can be too long for one argument."""
        (path := self.scratch / "hosts").write_text("".join(f"{line}\n" for line in lines))
        return str(path)


def python(module: str, *arguments: str, variables: dict[str, str] | None = None) -> list[str]:
    """A program of ours. `env` carries its variables, since each launcher has its own way."""
    variables = {x: os.environ[x] for x in _PASSED_ON if x in os.environ} | (variables or {})
    assignments = [f"{name}={value}" for name, value in variables.items()]
    # -P: a file in the user's folder must not shadow a module.
    return ["env", *assignments, sys.executable, "-P", "-m", module, *arguments]


def on_node(launch: Launch, node: str, program: list[str]) -> list[str]:
    """One process, with no MPI."""
    if launch.transport == "slurm":
        place = ["--nodes=1", "--ntasks=1", f"--nodelist={node}", "--cpu-bind=none", "--mpi=none"]
        return [*_srun(launch), *place, *program]
    if is_this_machine(node):
        return program
    # Nothing on the far side notices when ssh ends, so the process has to see to that itself.
    program = ["env", f"{WATCH_PARENT}=1", *program]
    if launch.time_limit_s:
        program = ["timeout", "-s", "KILL", str(math.ceil(launch.time_limit_s) + 5), *program]
    return ["ssh", *launch.ssh_arguments(), "--", node, shlex.join(program)]


def require_here(launch: Launch, spec: Spec) -> None:
    if launch.transport == "local" and spec.nodes != (node_name(),):
        raise SeatrialError(
            f"This spec is for {', '.join(spec.nodes)}, and this machine is {node_name()}. "
            "Add --here to measure this machine instead."
        )


def mpi_launcher(
    launch: Launch, mpi: Mpi, spec: Spec, scratch: Path, *, packed: bool, bound: bool
) -> list[str]:
    """What goes before the program of a spec's ranks. `packed` numbers a node's ranks together."""
    launcher = {"openmpi": _mpirun}.get(mpi.kind, _hydra)
    if launch.transport == "slurm":
        launcher = _srun_ranks
    counts = spec.ranks_by_node()
    if launch.transport == "ssh":  # Other hosts cannot call this one back as "localhost".
        counts = {socket.gethostname() if is_this_machine(x) else x: n for x, n in counts.items()}
    # Round-robin over uneven shares cannot be said to a launcher.
    return launcher(launch, mpi, _Layout(counts, not packed and not spec.shares, bound, scratch))


def case_command(
    launch: Launch, benchmark: Benchmark, spec: Spec, scratch: Path, campaign_dir: Path
) -> list[str]:
    require_here(launch, spec)
    mpi = launch.mpi or (bundled() if benchmark.mpi else None)
    folders = [str(scratch), str(campaign_dir)]
    rank = python(_RANK, *folders, variables=mpi_variables(launch, mpi, scratch) if mpi else {})
    if benchmark.on_driver:
        return rank
    if not (benchmark.mpi and mpi):
        if launch.transport == "ssh":
            rank = ["env", f"{WORKING_FOLDER}={Path.cwd()}", *rank]
        return on_node(launch, spec.nodes[0], rank)
    start = mpi_launcher(
        launch, mpi, spec, scratch, packed=benchmark.packed, bound=benchmark.packed
    )
    if container := launch.container:
        if container.is_sealed:
            start.append("-pmi-port")
        # The image's own MPI library is used. The host's might not even load there.
        inside = ["env", "-u", "MPI4PY_LIBMPI", f"PYTHONPATH={CODE_FOLDER}", f"{CONTAINED}=1"]
        # In a user namespace of its own, a rank may not reach into another's files or memory.
        inside += ["UCX_POSIX_USE_PROC_LINK=n", "MPIR_CVAR_CH4_CMA_ENABLE=0"]
        inside += [f"UCX_TLS={os.environ.get('UCX_TLS', '^cma')}"]
        inside += [container.python, "-P", "-m", _RANK, *folders]
        # One folder above the scratch, so that its removal is seen inside.
        rank = container.rank_command([str(scratch.parent), *launch.mounts], inside)
    return [*start, *launch.launcher_flags, *rank]


def mpi_variables(launch: Launch, mpi: Mpi, scratch: Path) -> dict[str, str]:
    variables = {"MPI4PY_LIBMPI": mpi.library}
    if launch.transport == "slurm" and mpi.kind == "intel":
        found = os.environ.get("I_MPI_PMI_LIBRARY") or ctypes.util.find_library("pmi2")
        variables |= {"I_MPI_PMI_LIBRARY": found} if found else {}
    # mpi4py is linked to MPICH's own name for the library, which Debian and others change.
    if mpi.kind == "mpich" and not Path(mpi.library).name.startswith("libmpi.so"):
        (scratch / "libmpi.so.12").symlink_to(mpi.library)
        folders = filter(None, [str(scratch), os.environ.get("LD_LIBRARY_PATH")])
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(folders)
    return variables


def _srun(launch: Launch) -> list[str]:
    conf = ["env", f"SLURM_CONF={launch.slurm_conf}"] if launch.slurm_conf else []
    allocation = launch.allocation
    if "SLURM_JOB_ID" in os.environ:
        # The user's shell may be a step that holds every CPU. Our locks keep the cases apart.
        allocation = ("--overlap",) if launch.in_allocation else ()
    return [*conf, "srun", "--quiet", "--export=ALL", "--kill-on-bad-exit=1", *allocation]


def _srun_ranks(launch: Launch, mpi: Mpi, layout: _Layout) -> list[str]:
    counts = layout.counts
    most = max(counts.values())
    if min(counts.values()) == most:
        lines, order = list(counts), "cyclic" if layout.cyclic else "block"
        shape = [f"--nodes={len(counts)}", f"--ntasks-per-node={most}"]
    else:  # SLURM would give the extra ranks to the first nodes in its own order.
        turns = [(turn, node) for node, count in counts.items() for turn in range(count)]
        lines = [node for _, node in sorted(turns, key=lambda x: x[0] * layout.cyclic)]
        order, shape = "arbitrary", []
    return [
        *_srun(launch),
        *shape,
        f"--ntasks={layout.ranks}",
        f"--nodelist={layout.file(lines)}",
        f"--distribution={order}",
        "--overcommit",  # Emulated accelerators mostly sleep, so they may outnumber the CPUs.
        f"--cpu-bind={'cores' if layout.bound else 'none'}",
        f"--mpi={launch.mpi_plugin or ('pmix' if mpi.kind == 'openmpi' else 'pmi2')}",
    ]


def _hydra(launch: Launch, mpi: Mpi, layout: _Layout) -> list[str]:
    intel, extra = mpi.kind == "intel", " ".join(launch.ssh_arguments())
    variables = [f"HYDRA_LAUNCHER_EXTRA_ARGS={extra}"]
    binding = ["-bind-to", "core" if layout.bound else "none"]
    if intel:
        variables = [f"I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS={extra}"]
        binding = ["-genv", *(("I_MPI_PIN_DOMAIN", "core") if layout.bound else ("I_MPI_PIN", "0"))]
    # The hosts are named even for this machine, or it would take those of a scheduler's job.
    lines = [f"{node}:{1 if layout.cyclic else count}" for node, count in layout.counts.items()]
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
        *("--map-by", "node" if layout.cyclic else "slot"),
        *("--bind-to", "core:overload-allowed" if layout.bound else "none"),
    ]
