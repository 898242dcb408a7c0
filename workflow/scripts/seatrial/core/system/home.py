"""Many sites mount the home folder read-only on their nodes, or not at all."""

import os
from pathlib import Path

# Where Snakemake, torch, Triton and matplotlib keep their caches, and where they do by default.
_CACHES = {"XDG_CACHE_HOME": ".cache", "TRITON_HOME": ".triton", "MPLCONFIGDIR": ".config"}


def cache_elsewhere_if_read_only(spare: Path) -> None:
    for variable, default in _CACHES.items():
        folder = Path(os.environ.get(variable) or os.path.expanduser(f"~/{default}")).absolute()
        existing = next(x for x in (folder, *folder.parents) if os.path.exists(x))
        if not os.access(existing, os.W_OK):
            os.environ[variable] = str(spare.absolute())
