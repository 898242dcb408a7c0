"""Tables on a terminal."""

from collections.abc import Iterable, Sequence
from functools import cache

from rich.console import Console
from rich.table import Column, Table

from seatrial.core.config.hosts import fold
from seatrial.core.config.units import format_quantity
from seatrial.core.result import Result, shared_conditions
from seatrial.core.spec import Spec


def nodes_of(specs: Iterable[Spec]) -> str:
    return _folded(frozenset(node for spec in specs for node in spec.nodes))


_folded = cache(fold)  # Folding is slow, and most rows of a table have the same nodes.


def _console() -> Console:
    """Names and causes are the user's text, and not markup."""
    return Console(markup=False, highlight=False, emoji=False)


def show(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = _console()
    if not console.is_terminal:
        console.width = 10_000  # One line a row, for grep.
    with console.capture() as drawn:
        console.print(table)
    # One long cause would otherwise pad every row to its width.
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def show_result(result: Result) -> None:
    console = _console()
    scale = f" at {result.spec.scale} scale" if result.spec.scale else ""
    console.print(f"{result.spec.folder}: {result.status}{scale}. {result.reason}".strip())
    if result.measurements:
        common = shared_conditions(result.measurements)
        console.print(", ".join(f"{key}: {value}" for key, value in common.items()))
        table = Table(Column("metric", overflow="fold"), "of", "value", box=None)
        for m in result.measurements:
            own = (f"{key} {value}" for key, value in m.conditions.items() if key not in common)
            of = ", ".join(filter(None, [m.node, m.part, *own]))
            table.add_row(m.metric, of, format_quantity(m.value, m.unit))
        console.print(table)
    elif result.details:
        console.print_json(data=result.details)
    for skipped in result.details.get("not_run", ()):
        console.print(f"Not run: {skipped}")
    for warning in result.warnings:
        console.print(f"Warning: {warning}")
