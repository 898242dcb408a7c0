"""The `cluster` section of the campaign file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from seatrial.core.config.hosts import Slots, parse_hosts
from seatrial.core.config.rails import Rails
from seatrial.core.config.settings import (
    Folder,
    Memory,
    Seconds,
    Settings,
    Several,
    Words,
    as_entries,
)
from seatrial.core.config.units import MIB
from seatrial.core.config.user_files import read_text
from seatrial.core.errors import SeatrialError
from seatrial.suites.inventory.settings import Expect

_MOST_HOST_FILE_BYTES = 16 * MIB
_TAKEN_FLAG = re.compile(
    r"-[ACDJNcenoptwx]|--(account|clusters|comment|constraint|cpus-per-(gpu|task)|error|exclude"
    r"|export|gpus|gres|job-name|mem|mem-per-cpu|nodelist|nodes|ntasks|ntasks-per-gpu|output"
    r"|parsable|partition|qos|time|workdir)(=|$)"
)


def _as_hosts(value: Any) -> Slots:
    items = as_entries([] if value is None else value)
    if not all(isinstance(item, str | int) for item in items):
        raise ValueError("expected hosts such as gpu[01-64] or gpu01:8, with no space after ':'")
    if not (hosts := parse_hosts("\n".join(map(str, items)))) and items:
        raise ValueError("no host is listed")
    return hosts


Hosts = Annotated[Slots, BeforeValidator(_as_hosts, json_schema_input_type=str | list[str])]
# These reach SLURM's and ssh's command lines, and some of them through a shell.
Word = Annotated[str, Field(pattern=r"^\w[\w.@+-]*$")]


def _by_name(given: Any) -> dict[str, Any]:
    """Names are short and plain, because they become part of the names of cases."""
    if not isinstance(given, Mapping):
        raise ValueError("expected names, each followed by ':' and what it stands for")
    seen = set()
    for name in map(str, given):
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,31}", name):
            raise ValueError(
                f"'{name[:100]}' is not a name: one has up to 32 letters, digits, '_', '.' and "
                "'-', and starts with a letter or a digit"
            )
        if name.lower() in seen:
            raise ValueError(f"the name '{name}' is given twice")
        seen.add(name.lower())
    return {str(name): value for name, value in given.items()}


def _as_groups(given: Any) -> dict[str, Any]:
    return {name.lower(): {} if x is None else x for name, x in _by_name(given).items()}


class NodeGroup(Settings):
    nodes: Hosts | None = Field(
        None, min_length=1, description="As `cluster.nodes`. Left out: those of its partition."
    )
    partition: Word | None = Field(
        None, description="In place of `cluster.slurm.partition`. Naming one chooses SLURM."
    )
    expect: Expect = Field(
        Expect(),
        description="Overrides `cluster.expect`, key by key. `gpus: 0` cancels all that it asks "
        "of GPUs, and `rdma_ports: 0` all that it asks of ports.",
    )
    rails: Rails | None = Field(
        None, description="In place of `cluster.rails`. With `auto` they are found."
    )
    skip: Several[Annotated[str, AfterValidator(str.lower)]] | None = Field(
        None, description="Suites, benchmarks and commands that these nodes do not run."
    )


Groups = Annotated[dict[str, NodeGroup], BeforeValidator(_as_groups)]
Racks = Annotated[dict[str, Annotated[Hosts, Field(min_length=1)]], BeforeValidator(_by_name)]


def _as_memory_or_none(value: Any) -> Any:
    if str(value).strip().lower() == "none":
        return "none"
    try:
        return TypeAdapter(Memory).validate_python(value)
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


_MEMORY_OR_NONE = BeforeValidator(_as_memory_or_none, json_schema_input_type=int | str)


class SlurmSettings(Settings):
    partition: Word | None = Field(None, description="Left out: the cluster's default.")
    account: Word | None = Field(None, description="Left out: the user's default.")
    reservation: Word | None = Field(None, description="Left out: none.")
    qos: Word | None = Field(None, description="Left out: the user's default.")
    constraint: str | None = Field(
        None, pattern=r"^[\w&|*,.()\[\]-]+$", description="Features that the nodes must have."
    )
    flags: Words = Field((), description="More flags for every allocation.")
    memory: Annotated[int | Literal["none"], _MEMORY_OR_NONE] | None = Field(
        None,
        description="What a job asks of each node, or `none` to ask for no memory. Left out: all "
        "that SLURM allows.",
    )
    memory_per_cpu: Memory | None = Field(
        None, description="Ask by `--mem-per-cpu` instead of by `memory`."
    )
    gpus_in_every_job: bool = Field(
        False, description="For sites that refuse a job which does not ask for its nodes' GPUs."
    )
    mpi_plugin: Word | None = Field(
        None,
        description="srun's `--mpi`. Left out: `pmix` for Open MPI, `cray_shasta` for Cray MPICH, "
        "and otherwise `pmi2`.",
    )
    queue_limit: Seconds = Field(
        "24 h",
        validate_default=True,
        description="How long jobs may wait, with none of them running or with no answer from "
        "SLURM, before their cases fail.",
    )

    @field_validator("flags")
    @classmethod
    def _not_set_already(cls, words: tuple[str, ...]) -> tuple[str, ...]:
        if taken := [word for word in words if _TAKEN_FLAG.match(word)]:
            raise ValueError(
                f"{taken[0]} is set by Seatrial or by Snakemake; see the other keys of "
                "cluster.slurm, such as memory_per_cpu and gpus_in_every_job, and time_limit"
            )
        return words

    @model_validator(mode="after")
    def _asks_for_memory_once(self) -> Self:
        if self.memory and self.memory_per_cpu:
            raise ValueError("give either memory or memory_per_cpu")
        return self


class ClusterSettings(Settings):
    # The heading alone chooses SLURM. Dropped, it would have the login node measured.
    HEADINGS = ("slurm",)

    nodes: Hosts | None = Field(
        None,
        min_length=1,
        description="Such as `gpu[01-64]`, `a, b` or `a:8 b:8`, where 8 is the most ranks on a "
        "host. Left out: the nodes of the groups, or of the SLURM partition, or this machine.",
    )
    hostfile: Folder | None = Field(None, description="A file that lists the nodes instead.")
    exclude: Hosts | None = Field(None, description="Nodes to leave out, and report as untested.")
    expect: Expect = Field(Expect(), description="What each node must have.")
    rails: Rails | None = Field(
        None,
        description="The adapters or ports of the compute network, such as `mlx5_[0-7]`, for "
        "`expect`, the health check, `ib-loopback` and `links`. Left out: they are found.",
    )
    groups: Groups = Field(
        {}, description="Node types by name. Each is measured and compared within itself."
    )
    racks: Racks | None = Field(
        None,
        description="The nodes of each rack, by its name. Left out: the leaf switches or blocks "
        "of SLURM's topology, if it has one.",
    )
    mpi: str | None = Field(
        None,
        min_length=1,
        description="The site's MPI: `openmpi`, `mpich`, `intel`, `cray` or `pals` as its module "
        "provides it, or the path of its launcher or folder. Left out: the `mpich` wheel.",
    )
    mpi_library: Folder | None = Field(
        None, description="The path of `libmpi`, if it is not in its launcher's installation."
    )
    launcher_flags: Words = Field((), description="More flags for `mpiexec`, or srun in its place.")
    ssh_user: Word | None = Field(
        None, description="The user to log in as. Left out: ssh's own choice."
    )
    ssh_flags: Words = Field((), description="More flags for ssh, such as `-i KEY` or `-F FILE`.")
    slurm: SlurmSettings | None = Field(
        None,
        description="Settings for SLURM's jobs. With this key, a run uses the `slurm` profile.",
    )

    def expect_of_group(self, name: str) -> Expect:
        """The empty name stands for the nodes of a campaign without groups."""
        return self.groups[name].expect.laid_over(self.expect) if name else self.expect

    def rails_of_group(self, name: str) -> tuple[str, ...]:
        """Empty if they are to be found. A group that expects no ports inherits no names."""
        group = self.groups.get(name)
        if group and (group.rails is not None or group.expect.rdma_ports == 0):
            return group.rails or ()
        return self.rails or ()

    @field_validator("ssh_flags")
    @classmethod
    def _no_spaces(cls, words: tuple[str, ...]) -> tuple[str, ...]:
        if spaced := [word for word in words if len(word.split()) != 1]:
            raise ValueError(
                f"MPI launchers would split '{spaced[0]}'; put it in a file, and name that with -F"
            )
        return words

    @model_validator(mode="after")
    def _a_partition_chooses_slurm(self) -> Self:
        if self.slurm is None and any(group.partition for group in self.groups.values()):
            return self.model_copy(update={"slurm": SlurmSettings()})
        return self

    @model_validator(mode="after")
    def _read_host_file(self) -> Self:
        if not self.hostfile:
            return self
        if self.nodes:
            raise ValueError("give either nodes or hostfile")
        path = Path(self.hostfile)
        try:
            nodes = _as_hosts(read_text(path, _MOST_HOST_FILE_BYTES, "hosts"))
        except SeatrialError as error:
            raise ValueError(str(error)) from None
        except (OSError, ValueError) as error:
            raise ValueError(f"{path}: {getattr(error, 'strerror', error)}") from None
        return self.model_copy(update={"nodes": nodes, "hostfile": None})
