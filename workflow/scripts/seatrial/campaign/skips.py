"""The suites and benchmarks that a group of nodes leaves out."""

from collections.abc import Collection, Iterable
from typing import Any

from seatrial.campaign.suites import suites
from seatrial.core.config.settings import nearest
from seatrial.core.plan import RESULT
from seatrial.core.spec import Spec
from seatrial.core.suite import Suite
from seatrial.suites.commands.suite import COMMAND


def check_skip(names: Iterable[str], campaign: object) -> None:
    """A name may be that of a benchmark which this campaign does not run."""
    valid, only_with = set[str](), dict[str, str]()
    for suite in suites():
        if not suite.settings:
            continue
        valid |= {suite.name, *_user_names(suite, getattr(campaign, suite.name))}
        if suite.shared_storage:  # Its cases share their data, and so their nodes.
            only_with |= dict.fromkeys(_measuring(suite), suite.name)
        else:
            valid |= _measuring(suite)
    for name in (name for name in names if name not in valid):
        if name == "inventory":
            raise ValueError("every node needs the inventory")
        if name in only_with:
            raise ValueError(
                f"'{name}' runs where the rest of its suite does; skip {only_with[name]}"
            )
        raise ValueError(
            f"unknown suite or benchmark '{name}'; the nearest is '{nearest(name, valid)}'"
        )


def with_whole_suites(names: Collection[str]) -> frozenset[str]:
    """Adds each suite of which nothing is left to measure, so that nothing is prepared for it."""
    emptied = (x.name for x in suites() if (own := _measuring(x)) and own <= {*names})
    return frozenset((*names, *emptied))


def is_skipped(spec: Spec, names: Collection[str]) -> bool:
    is_command = spec.benchmark == COMMAND.name  # One of `node.commands`.
    return spec.benchmark in names or (is_command and spec.settings.get("name") in names)


def _measuring(suite: Suite) -> set[str]:
    return {x.name for x in suite.benchmarks if x.output == RESULT and not x.on_driver}


def _user_names(suite: Suite, section: Any) -> set[str]:
    """Those of its entries, or of the commands in its section."""
    entries = section if suite.user_named and suite.is_list else getattr(section, "commands", ())
    return {x.name for x in entries if hasattr(x, "name")}
