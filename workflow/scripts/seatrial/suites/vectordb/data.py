"""The removal of a campaign's embedded databases."""

from collections.abc import Iterator
from pathlib import Path

from seatrial.core import owned
from seatrial.core.authorship import Author
from seatrial.suites.vectordb.specs import Load


def clean(results: Path, campaign: str, dry_run: bool) -> Iterator[str]:
    author = Author(results, campaign, tuple(results.glob("vectordb/load-*")), "manifest.json")
    places = dict.fromkeys(spec.settings_as(Load).place for spec in author.specs)
    yield from owned.clean(author, (Path(x.folder) for x in places if x.folder), dry_run)
    for place in (x for x in places if not x.folder):
        yield f"Left the collection {place.collection}, if it was loaded, on {place.address}."
