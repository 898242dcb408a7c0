"""What `validate` finds: a rule's number, a path, and what is wrong there."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from seatrial.suites.storage.rules.ruling import V3, Reason, Ruling


@dataclass(frozen=True)
class Finding:
    rule: str  # "-" for what has no number in the rules
    path: Path
    text: str
    is_violation: bool = True  # False: a warning, which fails nothing


def warning(rule: str, path: Path, text: str) -> Finding:
    return Finding(rule, path, text, is_violation=False)


def judged(path: Path, division: str, reasons: Iterable[Reason]) -> Iterator[Finding]:
    """A violation for each reason that the division does not allow, and a warning for a note."""
    for reason in reasons:
        is_allowed = Ruling.of(V3, [reason]).allows("CLOSED" if division == "closed" else "OPEN")
        if reason.is_note or not is_allowed:
            yield Finding(reason.number or "-", path, reason.text, not is_allowed)


def entries(folder: Path) -> list[Path]:
    """Without hidden ones, such as .git, which the rules allow anywhere."""
    found = folder.iterdir() if folder.is_dir() else ()
    return sorted(x for x in found if not x.name.startswith("."))


def folders(folder: Path) -> list[Path]:
    return [x for x in entries(folder) if x.is_dir()]


def only(rule: str, folder: Path, allowed: Iterable[str]) -> Iterator[Finding]:
    """Files are allowed beside the folders: reportgen leaves its tables there."""
    names = list(allowed)
    for other in (x for x in folders(folder) if x.name not in names):
        yield Finding(rule, other, f"The only folders allowed here are {', '.join(names)}.")
