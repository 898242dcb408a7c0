"""The removal of the fields that a smoke run generated."""

from collections.abc import Iterator
from pathlib import Path

from seatrial.core import owned
from seatrial.core.authorship import Author
from seatrial.suites.time_to_train.specs import FieldsSettings


def clean(results: Path, campaign: str, dry_run: bool) -> Iterator[str]:
    cases = tuple(x.parent for x in results.glob("time_to_train/fields*/spec.json"))
    author = Author(results, campaign, cases, "manifest.json")
    specs = (spec for spec in author.specs if spec.benchmark == "fields")
    return owned.clean(author, (Path(x.settings_as(FieldsSettings).root) for x in specs), dry_run)
