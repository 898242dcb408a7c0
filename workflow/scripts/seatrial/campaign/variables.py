"""The campaign's `env`: which variables it may set, and which cases get each of them."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from seatrial.campaign.suites import benchmark_of, suite_named
from seatrial.core.plan import Case

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_MOST_BYTES = 64 * 1024  # Over ssh all of them are one argument, which Linux limits to 128 KiB.
_RESERVED = {
    r"SEATRIAL_\w*": "Seatrial sets these itself",
    "MPI4PY_LIBMPI": "set cluster.mpi_library instead",
    r"(SLURM|SRUN|SBATCH)_\w*": "use cluster.slurm.flags or cluster.launcher_flags instead",
    r"PMI_\w*|PMIX_(RANK|NAMESPACE)": "the launcher sets it for each rank",
}
_OF_NCCL = ("NCCL_", "RCCL_", "TORCH_NCCL_", "OFI_NCCL_")
_OF_GPUS = ("CUDA_", "CUBLAS", "CUDNN_", "NVIDIA_", "HIP_", "HIPBLAS", "HSA_", "ROCR_", "MIOPEN_")
# These start NCCL, though they neither run under MPI nor start programs of the user's.
_NCCL_WITHIN_A_NODE = ("sharding-matmul", "nccl-tests", "dcgm-diag")


def _as_variables(given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise ValueError("expected names with values, such as 'NCCL_DEBUG: INFO'")
    variables = {str(name): _as_value(str(name), value) for name, value in given.items()}
    if sum(len(name) + len(value.encode()) for name, value in variables.items()) > _MOST_BYTES:
        raise ValueError(f"the variables are longer than {_MOST_BYTES // 1024} KiB together")
    return dict(sorted(variables.items()))


def _as_value(name: str, value: Any) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(f"'{name}' is no variable's name, which has letters, digits and '_'")
    for pattern, reason in _RESERVED.items():
        if re.fullmatch(pattern, name):
            raise ValueError(f"{name} cannot be set here: {reason}")
    if value is None:
        raise ValueError(f'{name} has no value; for an empty one, write {name}: ""')
    if not isinstance(value, str | int | float):
        raise ValueError(f"{name} takes one value; write a list as text, such as 'mlx5_0,mlx5_1'")
    # A file's scalars arrive as they were written. Only --config and Python give other types.
    text = str(int(value) if isinstance(value, bool) else value)
    if not text.isprintable():
        raise ValueError(f"{name} holds a line break or another character that does not print")
    if re.search(rf"\$\{{?{name}\b", text):
        raise ValueError(
            f"no shell reads the value of {name}, so write out what ${name} stands for"
        )
    # NCCL reads its switches as numbers, and silently keeps its default for any other word.
    if name.startswith(_OF_NCCL) and text.lower() in ("true", "false"):
        return str(int(text.lower() == "true"))
    return text


Variables = Annotated[
    dict[str, str],
    BeforeValidator(_as_variables, json_schema_input_type=dict[str, str | float | bool]),
]


def with_variables(case: Case, variables: Mapping[str, str]) -> Case:
    """A case gets only what can affect it, so that tuning NCCL repeats no storage run."""
    if not variables:
        return case
    spec, benchmark = case.spec, benchmark_of(case.spec)
    if benchmark.on_driver or not suite_named(spec.suite).settings:  # The inventory has none.
        return case
    has_gpus = benchmark.gpus or case.gpus
    may_use_nccl = has_gpus and (
        benchmark.mpi
        or benchmark.runs_steps
        or benchmark.name in _NCCL_WITHIN_A_NODE
        or not benchmark.module.startswith("seatrial.")
    )
    left_out = (() if has_gpus else _OF_GPUS) + (() if may_use_nccl else _OF_NCCL)
    env = {name: value for name, value in variables.items() if not name.startswith(left_out)}
    return case.model_copy(update={"spec": spec.model_copy(update={"env": env})})
