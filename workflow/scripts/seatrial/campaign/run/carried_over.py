"""What a plan says of the cluster, taken from the stored plan where it cannot be asked now."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import Field

from seatrial.campaign.run.preflight import Preflight
from seatrial.campaign.site import Site
from seatrial.core.document import Record
from seatrial.core.groups import grouped
from seatrial.core.plan import PLAN, Mount
from seatrial.core.system.machine import is_this_machine
from seatrial.core.system.mounts import FileSystem, file_system_of


class _Stored(Record):
    """A part of a plan, which loads much faster than the whole."""

    racks: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    mounts: dict[str, tuple[Mount, ...]] = Field(default_factory=dict)


def _stored(campaign_dir: Path) -> _Stored:
    with suppress(FileNotFoundError, ValueError):
        return _Stored.model_validate_json((campaign_dir / PLAN).read_bytes())
    return _Stored()


def racks(site: Site, *, may_ask_slurm: bool) -> dict[str, tuple[str, ...]]:
    is_from_slurm = site.transport == "slurm" and site.campaign.cluster.racks is None
    return _stored(site.folder).racks if is_from_slurm and not may_ask_slurm else site.racks()


def mounts(site: Site, findings: Preflight, folders: Iterable[str]) -> dict[str, tuple[Mount, ...]]:
    """The file systems that the nodes have at each data folder."""
    stored = cache(lambda: _stored(site.folder).mounts)

    def at(folder: str) -> tuple[Mount, ...]:
        seen = {node: _seen(site, findings, node, folder) for node in site.nodes}
        if not all(seen.values()):
            before = {x: m.file_system for m in stored().get(folder, ()) for x in m.nodes}
            seen = {node: today or before.get(node) for node, today in seen.items()}
        groups = grouped(site.nodes, seen.get).items()
        return tuple(Mount(file_system=x, nodes=tuple(nodes)) for x, nodes in groups if x)

    return {folder: found for folder in sorted(folders) if (found := at(folder))}


def _seen(site: Site, findings: Preflight, node: str, folder: str) -> FileSystem | None:
    if answer := findings.answers.get(node):
        return answer.folders[folder].file_system if folder in answer.folders else None
    is_here = site.transport != "slurm" and is_this_machine(node)
    return file_system_of(Path(folder)) if is_here else None
