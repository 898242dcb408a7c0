"""An entry of `commands` in the campaign file, and of `node.commands`."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from seatrial.core.config.settings import Arguments, Settings, as_entries, choice
from seatrial.core.execution.containers import RUNTIMES, Image
from seatrial.core.placement import Placement
from seatrial.suites.commands.parsers.table import PARSERS

_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""")


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise ValueError(f"this is no regular expression: {error}") from None


def _with_one_group(pattern: str) -> str:
    if _compiled(pattern).groups != 1:
        raise ValueError("put one pair of parentheses around the number, as in 'rate: (\\S+)'")
    return pattern


def _not_for_any_line(pattern: str) -> str:
    if _compiled(pattern).search(""):
        raise ValueError("this matches an empty line; give the words that mean a wrong result")
    return pattern


FileName = Annotated[str, Field(pattern=r"^[^\x00]+$")]


class Figure(Settings):
    metric: str = Field(pattern=r"^\w[\w./-]*$", description="The metric's name in the results.")
    pattern: Annotated[str, AfterValidator(_with_one_group)] = Field(
        description="A regular expression for a line of output, with one group for the number. "
        "The last match counts, or the worst if there are several ranks."
    )
    unit: str = Field(description="The number's unit.")
    better: Annotated[Literal["higher", "lower"], choice("direction", ["higher", "lower"])] = Field(
        description="Whether a higher or a lower value is better."
    )


class Command(Settings):
    name: str = Field(
        pattern=r"^[A-Za-z0-9][\w.-]{0,60}$",
        description="The command's name. The names of its cases start with it.",
    )
    run: Arguments = Field((), description="The program and its arguments. No shell reads them.")
    container: Image | None = Field(
        None, description="The container to run it in. Without `run`, the image's own command runs."
    )
    expect: Annotated[str, AfterValidator(lambda x: _compiled(x).pattern)] | None = Field(
        None,
        description="A regular expression that a line of output must match. The exit status must "
        "be 0 too.",
    )
    fail_on: Annotated[str, AfterValidator(_not_for_any_line)] | None = Field(
        None,
        description="A regular expression for a line that means a wrong result, which rejects.",
    )
    parser: Annotated[str, choice("parser", PARSERS)] | None = Field(
        None, description="Read the output as that of this program."
    )
    figures: list[Figure] = Field([], description="Numbers to take from the output, by pattern.")
    output: FileName | None = Field(
        None,
        description="A file to which the program writes its results. It is read together with the"
        " program's output.",
    )
    inputs: Annotated[
        list[FileName], BeforeValidator(as_entries, json_schema_input_type=str | list[str])
    ] = Field(
        [],
        description="Files that the program reads and `run` does not name. A change in one reruns"
        " the command.",
    )

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if not (self.run or self.container):
            raise ValueError("give run, container or both")
        if len({figure.metric for figure in self.figures}) < len(self.figures):
            raise ValueError("two figures have the same metric")
        if self.output in self.inputs:
            raise ValueError("its output cannot be one of its inputs")
        return self

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """So that the specs of the first release, which lacked these keys, still match."""
        newer = ("fail_on", "parser", "output", "inputs")
        return {key: value for key, value in dump(self).items() if value or key not in newer}

    @property
    def program(self) -> str:
        """The first word of `run`, or the first after `env NAME=VALUE`."""
        if self.run[:1] == ("env",):
            return next((word for word in self.run[1:] if "=" not in word), "")
        return self.run[0] if self.run else ""

    @property
    def on_shared_storage(self) -> bool:
        return bool(self.parser and PARSERS[self.parser].shared_storage)


class ClusterImage(Image):
    runtime: Annotated[str, choice("runtime", [*RUNTIMES, "pyxis"])] | None = Field(  # type: ignore[assignment]
        None,
        description="Left out: `apptainer` for a file or folder; otherwise `docker`, or `podman` "
        "if this machine has only that. `pyxis` needs SLURM.",
    )


class ClusterCommand(Placement, Command):
    container: ClusterImage | None = Field(
        None, description="The container to run it in. Without `run`, the image's own command runs."
    )
    shared_storage: bool | None = Field(
        None,
        description="Whether it measures a shared file system. It then runs beside no other such "
        "case, and blames no node. Left out: true for the parsers `ior` and `mdtest`.",
    )

    @property
    def on_shared_storage(self) -> bool:
        return super().on_shared_storage if self.shared_storage is None else self.shared_storage

    @property
    def uses_pyxis(self) -> bool:
        return bool(self.container and self.container.runtime == "pyxis")

    @field_validator("run", mode="before")
    @classmethod
    def _needs_no_shell(cls, run: Any) -> Any:
        """`check | grep OK` would pass `| grep OK` to `check`, and so could never fail."""
        unquoted = _QUOTED.sub("", run) if isinstance(run, str) else ""
        if operator := re.search(r"[|&;<>]", unquoted):
            raise ValueError(f"no shell reads '{operator[0]}'; use sh -c '...', or quote it")
        return run

    @model_validator(mode="after")
    def _can_be_launched(self) -> Self:
        together = self.ranks_per_node or {*self.nodes} - {1, "one", "each"}
        if together and self.container and self.container.is_sealed:
            raise ValueError(
                f"{self.container.runtime} would cut the ranks off from their launcher; use "
                "apptainer or pyxis with ranks_per_node or several nodes"
            )
        if self.uses_pyxis and not self.run:
            raise ValueError("pyxis needs run, since srun needs a program")
        # Criteria and the report name it in lower case.
        return self.model_copy(update={"name": self.name.lower()})
