"""A folder that stands in for a campaign's, for the length of one command."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def shared_scratch(parent: Path | None) -> Iterator[Path]:
    """Readable by all, because the ranks may run as another user."""
    with tempfile.TemporaryDirectory(prefix=".seatrial-", dir=parent) as name:
        (folder := Path(name)).chmod(0o755)
        yield folder
