"""The variables of a surrounding job that would steer a launcher of ours, and how to drop them."""

import os
import re

# By these a launcher takes its hosts and its way of starting ranks from SLURM, PBS, LSF, Grid
# Engine, Cobalt or LoadLeveler, and a rank takes itself for part of the step that we run in.
_OF_A_JOB = re.compile(
    r"SLURMD?_(?!CONF)|LSB_|LSF_PM_|PE_HOSTFILE$|COBALT_|LOADL_"
    r"|PMI_(FD|PORT|ID|RANK|SIZE|JOBID)$|PMIX_(RANK|NAMESPACE|SERVER_|SECURITY_MODE|GDS_|DSTORE_)"
)
# From version 23.11, SLURM sets Hydra's own variables to these values in every job.
_FOR_HYDRA = re.compile(r"(I_MPI_)?HYDRA_\w+=(slurm|--external-launcher)$")
# Sites set these defaults of PALS from the shape of the PBS job.
_FOR_PALS = re.compile(r"PALS_(NRANKS|PPN|DEPTH|CPU_BIND|HOSTLIST|HOSTFILE|LABEL)$")
# srun reads these as if they were its flags. sbatch, salloc and an outer srun set them.
_OF_A_STEP = re.compile(
    r"(SLURM|SRUN)_(CPUS_PER_(TASK|GPU)|TRES_(PER_TASK|BIND)|EXACT|EXCLUSIVE|DISTRIBUTION"
    r"|(CPU|MEM|GPU)_BIND\w*|NTASKS_PER_\w+|GPUS(_PER_(TASK|SOCKET))?"
    r"|LABELIO|STD(IN|OUT|ERR)MODE|INPUT|OUTPUT|ERROR)$"
)


def outside_the_job(*, for_pals: bool = False) -> list[str]:
    """What goes before a command that must act as if no scheduler had started us.

    PALS keeps PBS's variables, because it starts ranks only as part of a PBS job.
    """
    return _without(
        [
            name
            for name, value in os.environ.items()
            if _OF_A_JOB.match(name)
            or _FOR_HYDRA.match(f"{name}={value}")
            or (_FOR_PALS.match(name) if for_pals else name.startswith("PBS_"))
        ]
    )


def with_whole_nodes() -> list[str]:
    """What goes before srun, so that its step is not shaped like the job's own tasks."""
    return _without(list(filter(_OF_A_STEP.match, os.environ)))


def _without(names: list[str]) -> list[str]:
    return ["env", *(word for name in sorted(names) for word in ("-u", name))] if names else []
