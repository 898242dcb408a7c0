"""`lockfile`: record the installed Python packages, and check later that they are the same."""

import re
from argparse import Namespace
from collections.abc import Collection
from importlib import metadata
from pathlib import Path

from seatrial.cli.compat.storage.log import RESULT, STATUS, CommandError, Exit, log
from seatrial.cli.compat.storage.option import PROGRAM
from seatrial.core.config.units import MIB, counted
from seatrial.core.config.user_files import read_text
from seatrial.core.errors import SeatrialError, explain
from seatrial.core.files import write_whole

_HEADING = f"# Written by `{PROGRAM} lockfile generate`.\n"
_PIN = re.compile(r"([\w.-]+)\s*(?:\[[^]]*\])?\s*===?\s*([\w.+!-]+)\s*(;.*)?(?:\s--hash.*)?")
_MOST_SHOWN = 10


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _installed() -> dict[str, str]:
    """Of two copies, Python imports the first."""
    found = [x.metadata for x in metadata.distributions()]
    return {_normalized(x["Name"]): x["Version"] for x in reversed(found) if "Name" in x}


def generate(options: Namespace) -> None:
    paths = [Path(options.output)]
    if options.all:
        paths.append(paths[0].with_name("requirements-full.txt"))
    for path in filter(Path.exists, paths):
        with path.open("rb") as file:
            if file.read(len(_HEADING)) != _HEADING.encode():
                raise CommandError(f"{path} exists, and Seatrial did not write it. Give --output.")
    pins = [f"{name}=={version}\n" for name, version in sorted(_installed().items())]
    for path in paths:
        write_whole(path, _HEADING + "".join(pins))
        log.log(RESULT, f"Wrote {counted(len(pins), 'package')} to {path}")


def _pins(path: Path) -> list[tuple[str, str, bool]]:
    """Each name and version, and whether the line holds only on some platforms."""
    try:
        text = read_text(path, 4 * MIB, "packages")
    except (SeatrialError, OSError) as error:
        raise CommandError(explain(error)) from None
    lines = (re.sub(r"(^|\s)#.*", "", x).strip() for x in text.replace("\\\n", " ").splitlines())
    pins = []
    for line in (x for x in lines if x and not x.startswith("-")):  # such as --index-url
        if not (pin := _PIN.fullmatch(" ".join(line.split())[:1000])):
            raise CommandError(f"{path}: expected NAME==VERSION, not '{line[:80]}'.")
        pins.append((_normalized(pin[1]), pin[2].lower(), bool(pin[3])))
    if not pins:
        raise CommandError(f"{path} lists no package.")
    return pins


def verify(
    path: str, skipped: Collection[str] = (), *, allow_missing: bool = False, strict: bool = False
) -> None:
    left_out = set(map(_normalized, skipped))
    installed = {name: x for name, x in _installed().items() if name not in left_out}
    versions: dict[str, list[str]] = {}
    needed = set()
    for name, version, is_conditional in _pins(Path(path)):
        versions.setdefault(name, []).append(version)
        if not (is_conditional or allow_missing or name in left_out):
            needed.add(name)
    faults = [
        f"{name} is {version}, not {' or '.join(versions[name])}"
        for name, version in sorted(installed.items())
        # As for pip, 2.9.0+cpu meets 2.9.0.
        if name in versions and {version, version.partition("+")[0]}.isdisjoint(versions[name])
    ]
    faults += [f"{name} is not installed" for name in sorted(needed - installed.keys())]
    if strict:
        faults += [f"{name} is not listed" for name in sorted(installed.keys() - versions.keys())]
    if faults:
        summary = f"{counted(len(faults), 'package differs', 'packages differ')} from {path}"
        raise CommandError(f"{summary}: {'; '.join(faults[:_MOST_SHOWN])}.", Exit.AGAINST_THE_RULES)
    matching = counted(len(installed.keys() & versions.keys()), "package matches", "packages match")
    log.log(STATUS, f"{matching} {path}.")
