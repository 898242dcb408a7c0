"""The time that goes to starting things, for estimates. benchmarks/window.py checks these."""

JOB_S = {"local": 1.0, "ssh": 1.0, "slurm": 3.0}  # to start a job, and to notice its end
_CASE_S = 1.5  # for a supervisor, its launcher, and a rank's Python
_RANK_S = 0.01  # that each rank adds to MPI's start
PROBE_S = 2.0  # for the nodes that the preflight asks at once
DRIVER_S = 8.0  # for Snakemake to start, and for the list of suspects and the report
DRIVER_CASE_S = 0.05  # that each case adds to those: its files, its job's state and its result


def start_s(ranks: int) -> float:
    """From a supervisor's start until its ranks can begin."""
    return _CASE_S + ranks * _RANK_S
