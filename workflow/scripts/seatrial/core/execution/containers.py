"""Start each rank inside an image. The launcher stays outside, as on most clusters."""

import csv
import io
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from seatrial.core.config.settings import Settings, Words, choice
from seatrial.core.errors import SeatrialError
from seatrial.core.system.mpi_install import Mpi

Runtime = Literal["docker", "podman", "apptainer"]
RUNTIMES: list[Runtime] = ["docker", "podman", "apptainer"]
# The driver's own code is mounted here, so that an image can never hold another version.
CODE_FOLDER = "/seatrial-code"


class Image(Settings):
    image: str = Field(
        "localhost/seatrial",
        pattern=r"^[^-\x00][^\x00]*$",
        description="An image that every node has already: a name, or a file or folder.",
    )
    runtime: Annotated[Runtime, choice("runtime", RUNTIMES)] | None = Field(
        None,
        description="Left out: `apptainer` for a file or folder; otherwise `docker`, or `podman` "
        "if this machine has only that.",
    )
    flags: Words = Field((), description="More flags for `run`, or for `apptainer exec`.")

    @model_validator(mode="after")
    def _settle(self) -> Self:
        path, runtime = os.path.expanduser(self.image), self.runtime
        if runtime is None and (os.path.exists(path) or path.startswith(("/", "./", "../"))):
            runtime = "apptainer"
        elif runtime is None:
            only_podman = shutil.which("podman") and not shutil.which("docker")
            runtime = "podman" if only_podman else "docker"
        is_path = runtime == "apptainer" and "://" not in path
        image = os.path.abspath(path) if is_path else self.image
        return self.model_copy(update={"runtime": runtime, "image": image})

    @property
    def name(self) -> str:
        return f"{self.image} under {self.runtime}"

    @property
    def is_sealed(self) -> bool:
        """Docker and podman pass on neither the launcher's open files nor its variables."""
        return self.runtime in ("docker", "podman")

    def command(
        self, flags: list[str], program: list[str], env: Mapping[str, str] | None = None
    ) -> list[str]:
        """With no program, the image's own command runs. `env` wins over the image's variables."""
        pairs, before = [f"{name}={value}" for name, value in (env or {}).items()], []
        if self.is_sealed:
            flags = [*flags, *(f"--env={pair}" for pair in pairs)]
        elif pairs:  # Apptainer's --env would split a value at its commas.
            before = ["env", *(f"APPTAINERENV_{pair}" for pair in pairs)]
        start = ["run", "--rm"] if self.is_sealed else ["exec" if program else "run", "--no-eval"]
        return [*before, str(self.runtime), *start, *flags, *self.flags, self.image, *program]


class Container(Image):
    python: str = Field(
        "python3", pattern=r"^[^-=\x00][^=\x00]*$", description="The Python inside the image."
    )

    def check_launcher(self, mpi: Mpi, *, on_slurm: bool) -> None:
        if mpi.kind != "mpich":
            raise SeatrialError(
                f"The ranks in a container use the image's MPICH, which {mpi.name} cannot start. "
                "Leave the choice of MPI out."
            )
        if on_slurm and self.is_sealed:
            raise SeatrialError(
                f"Under SLURM, {self.runtime} would cut the ranks off from srun. Use apptainer."
            )

    def rank_command(self, folders: list[str], program: list[str]) -> list[str]:
        """Each folder keeps its path inside."""
        code = Path(__file__).parents[2]
        mounts = [_mount(str(code), f"{CODE_FOLDER}/{code.name}", "readonly")]
        mounts += [_mount(folder, folder) for folder in sorted(set(folders))]
        if self.runtime == "apptainer":
            return self.command(mounts, program)
        # Ranks find each other by the host's name, network and shared memory.
        shared = [f"--{kind}=host" for kind in ("network", "ipc", "uts", "pid")]
        user = [
            f"--user={os.getuid()}:{os.getgid()}",
            *(f"--group-add={x}" for x in os.getgroups()),
        ]
        if self.runtime == "podman":
            user = ["--userns=keep-id", "--group-add=keep-groups"] if os.getuid() else []
        start = ["--pull=never", "--entrypoint=", "--security-opt=label=disable"]
        start += ["--env=PMI_PORT", "--env=PMI_ID"]
        return self.command([*start, *shared, *user, *mounts], program)


def _mount(source: str, target: str, *more: str) -> str:
    """All three runtimes read this flag as a line of CSV, so a path may hold a comma or colon."""
    line = io.StringIO()
    csv.writer(line).writerow(["type=bind", f"source={source}", f"destination={target}", *more])
    return "--mount=" + line.getvalue().removesuffix("\r\n")
