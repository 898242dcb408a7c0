"""Tables on a terminal, where each node's own case would take a thousand rows."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table

from seatrial.core.hosts import fold
from seatrial.core.spec import Spec


def family(spec: Spec) -> str:
    return f"{spec.suite}/{spec.family}"


def nodes_of(specs: Iterable[Spec]) -> str:
    return fold(node for spec in specs for node in spec.nodes)


def show(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 10_000  # One line a row, for grep.
    console.print(table)
