"""Tell from a launcher's first words that it refused its command line, and so started nothing."""

import re
from collections.abc import Sequence

FIRST_LINES = 40  # A refusal comes first, and may be followed by pages of usage.

# The group of each pattern is what to quote.
_OF_A_FLAG = (
    # srun and PALS, which both use getopt
    r"^\S*(?:srun|mpirun|mpiexec): ((?:unrecognized|invalid) option.*|option .*)",
    r"^srun: error: ((?:unrecognized|invalid) .*(?:--\w|specification).*|.*mutually exclusive.*)",
    r"^srun: error: (Couldn't find the specified plugin name for mpi/\S+)",
    # Hydra, of MPICH and Intel MPI
    r"^\[mpiexec@.*?\): (unrecognized argument.*|.*(?=(?:\n.*)*error parsing (?:input|param)))",
    # Open MPI 4 and 5
    r"^\S*(?:mpirun|mpiexec|orterun)\S*: Error: (.*option.*)",
    r"^(An unrecognized option .*\n.*|The specified .* is not recognized:\n.*)",
    r"^(.*listed (?:more than once|multiple times) on the.*(?:\n.*){,3})",
    r"^(The provided command line option .*(?:\n.*){,2})",
    # ssh, and the container runtimes
    r"^(?:ssh: |command-line: line 0: )?((?:unknown|Bad configuration) option.*)",
    r"^(?:Error.*: )?(unknown (?:shorthand )?flag: .*)",
)
_OF_THE_JOB = r"^srun: error: (Unable to (?:allocate resources|create step).*)"


def refusal(first_lines: Sequence[str]) -> str:
    """The sentence that starts a case's cause. Empty if nothing was refused."""
    said = "\n".join(filter(None, (line.strip("=- \t\r\n") for line in first_lines)))
    for pattern in _OF_A_FLAG:
        if match := re.search(pattern, said, re.MULTILINE | re.IGNORECASE):
            return (
                f"The launcher refused a flag: {_quoted(match)}. Check the flags that you gave it, "
                "and that they are those of this launcher."
            )
    if match := re.search(_OF_THE_JOB, said, re.MULTILINE):
        return f"SLURM refused to start it: {_quoted(match)}."
    return ""


def _quoted(match: re.Match[str]) -> str:
    return " ".join(match[1].split())[:300].rstrip(".")
