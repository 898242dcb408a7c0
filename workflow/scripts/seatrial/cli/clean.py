"""`seatrial clean`: remove the datasets that a campaign generated. Its results stay."""

from collections.abc import Iterator
from pathlib import Path

from seatrial.campaign import orphans
from seatrial.core.attempts import read_attempts
from seatrial.core.launch import Launch
from seatrial.core.plan import LAUNCH, SPEC, require_plan
from seatrial.core.result import Result
from seatrial.core.running import RUNNING
from seatrial.core.spec import Spec
from seatrial.suites.storage import removal
from seatrial.suites.storage.cases import DATAGEN, DATASIZE, DatasetOrder
from seatrial.suites.storage.dataset import Found


def clean(folder: Path, *, dry_run: bool) -> None:
    plan = require_plan(folder)
    if not dry_run:
        orphans.take_over(folder)
        path = folder / plan.cases[0].spec.folder / LAUNCH
        orphans.end_jobs(folder, on_slurm=path.exists() and Launch.load(path).transport == "slurm")
    datasets: dict[Path, tuple[Found, int]] = {}
    for spec, files in _named(folder):
        if not Path(place := spec.settings_as(DatasetOrder).place.folder).is_dir():
            print(f"{place} does not exist on this machine.")
        elif (found := removal.dataset_of(spec)).layout:
            _, most = datasets.get(found.root, (None, 0))
            datasets[found.root] = found, max(files, most)
    for root, (found, files) in datasets.items():
        if not found.marker:
            print(f"Left {root}: Seatrial did not write it.")
        elif found.marker.campaign != plan.campaign or found.marker.layout.total > files:
            print(f"Left {root}: another campaign wrote or enlarged it.")
        elif dry_run:
            print(f"Would remove up to {found.marker.layout.total:,} files from {root}")
        else:
            print(f"Removed {removal.remove(root, found.marker):,} files from {root}")
    if not datasets:
        print("There is no dataset to remove.")


def _named(folder: Path) -> Iterator[tuple[Spec, int]]:
    """Each dataset with its number of files: by a manifest, or by a generation that was cut off."""
    for case in sorted(folder.glob(f"{DATAGEN.suite}/{DATAGEN.name}-*")):
        for path in [*case.glob(DATAGEN.output), *case.glob(f"superseded/*-{DATAGEN.output}")]:
            manifest = Result.load(path)
            yield manifest.spec, manifest.details["layout"]["total"]
        if read_attempts(case) or (case / RUNNING).exists():
            spec = Spec.load(case / SPEC)
            if (
                size := folder / spec.settings_as(DatasetOrder).datasize / DATASIZE.output
            ).exists():
                yield spec, Result.load(size).details["files"]
