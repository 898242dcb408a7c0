"""Remove a dataset that we wrote: the files that its marker names, and nothing else."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from seatrial.core import in_use
from seatrial.suites.storage.dataset import contents
from seatrial.suites.storage.dataset.layout import MARKER, PARTIAL, Dataset, Marker, partial_path

_THREADS = 16  # On a network file system, each removal is a round trip.


def remove_leftovers(root: Path, folders: Iterable[str]) -> None:
    """Remove the first release's partial files, and each of these folders that is empty."""
    for partial in (root / PARTIAL).glob("*.partial"):
        partial.unlink()
    for name in sorted({PARTIAL, *folders}, reverse=True):  # each before its parent
        with suppress(OSError):  # gone already, or it holds something that is not ours
            (root / name).rmdir()


def remove(root: Path, marker: Marker) -> int:
    """Return the number of data files removed."""
    layouts, shape = marker.layouts, marker.shape

    def remove_share(first: int) -> int:
        removed = 0
        for dataset in (Dataset(root, layout) for layout in layouts):
            for index, sides in contents.sides(shape, dataset.layout.total, first, _THREADS):
                path = dataset.path(index)
                try:
                    fits = os.stat(path).st_size == contents.file_bytes(shape, sides)
                    if fits or not contents.is_whole(shape, path):
                        os.unlink(path)
                        removed += 1
                except FileNotFoundError:
                    fits = False
                if not fits:  # A killed rank may have been writing it.
                    Path(partial_path(path)).unlink(missing_ok=True)
        return removed

    for layout in layouts:
        Dataset(root, layout).refresh_folders()
    with ThreadPoolExecutor(_THREADS) as pool:
        removed = sum(pool.map(remove_share, range(_THREADS)))
    remove_leftovers(root, {name for layout in layouts for name in layout.folders()})
    in_use.forget(root)
    (root / MARKER).unlink()  # Last, so that an interrupted removal can be repeated.
    return removed
