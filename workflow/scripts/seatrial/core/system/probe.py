"""What a node tells the driver before a run: what it is, what it runs and which folders it sees."""

import hashlib
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from seatrial import __version__
from seatrial.core.check.options import Options
from seatrial.core.check.reading import read_patiently
from seatrial.core.document import Document, Record
from seatrial.core.files import make_folder
from seatrial.core.system import shared_names, torch_build
from seatrial.core.system.fingerprint import fingerprint, hardware
from seatrial.core.system.hung_mounts import first_hung
from seatrial.core.system.machine import node_name
from seatrial.core.system.mounts import FileSystem, file_system_of

MARKS = ".seatrial-preflight"
UNSEEN = 66  # the exit status of a node that does not see the folder of the request
_MARKS_LAST_S = 86400


class Request(Document):
    token: str  # of this run
    folders: tuple[str, ...]
    several_nodes: bool
    health: Options | None = None  # None: do not read it


class Sighting(Record):
    exists: bool
    # The nodes whose marks were in the folder once ours was. Of two nodes that share a folder,
    # the later one always sees the other's. Empty: none could be left.
    marks: tuple[str, ...] = ()
    file_system: FileSystem | None = None
    is_hung: bool = False


class Answer(Record):
    hostname: str
    version: str
    fingerprint: dict[str, Any]
    hardware: dict[str, Any]
    folders: dict[str, Sighting]
    health: dict[str, Any] | None = None  # the state that `seatrial check` judges
    torch_mismatch: str = ""  # why the installed build of torch cannot use its GPUs

    @property
    def hung_driver(self) -> str:
        """One that the other facts need. The node then gives nothing but its health."""
        hung = self.health["hung"] if self.health else ()
        return "GPU" if "gpus" in hung else "RDMA" if "ports" in hung else ""


def version() -> str:
    """With a digest of the code, since two checkouts can differ under one number."""
    code = hashlib.sha256()
    for path in sorted(Path(__file__).parents[2].rglob("*.py")):
        code.update(path.read_bytes())
    return f"{__version__} ({code.hexdigest()[:8]})"


def unseen(request: Path) -> str:
    return f"It does not see {request.parent}. All nodes must share the results folder."


def probe(request: Request, node: str) -> Answer:
    health = read_patiently(request.health) if request.health else None
    answer = Answer(
        hostname=node_name(),
        version=version(),
        fingerprint={},
        hardware={},
        folders={},
        health=health,
    )
    if answer.hung_driver:
        return answer
    more = {
        "fingerprint": (facts := fingerprint()),
        "hardware": hardware(facts),
        "folders": {folder: _sight(Path(folder), request, node) for folder in request.folders},
        "torch_mismatch": torch_build.mismatch(),
    }
    return answer.model_copy(update=more)


def _sight(folder: Path, request: Request, node: str) -> Sighting:
    if first_hung([str(folder)]):
        return Sighting(exists=False, is_hung=True)
    shared_names.refresh(folder, MARKS)
    if not folder.is_dir():
        return Sighting(exists=False)
    file_system = file_system_of(folder)
    marks = _leave_mark(folder, request.token, node) if request.several_nodes else ()
    return Sighting(exists=True, marks=marks, file_system=file_system)


def _leave_mark(folder: Path, token: str, node: str) -> tuple[str, ...]:
    """Gives the nodes whose marks are there then."""
    marks = folder / MARKS / token
    try:
        make_folder(marks)
        (marks / node).touch()
        seen = tuple(path.name for path in marks.iterdir())
    except OSError:
        return ()
    # The driver removes them only where it sees the folder itself.
    with suppress(OSError):
        for other in marks.parent.iterdir():
            if other.stat().st_mtime < time.time() - _MARKS_LAST_S:
                remove_marks(folder, other.name)
    return seen


def remove_marks(folder: Path, token: str) -> None:
    shared_names.refresh(folder / MARKS / token)
    shutil.rmtree(folder / MARKS / token, ignore_errors=True)
    with suppress(OSError):
        (folder / MARKS).rmdir()
