"""The settings in the suite's specs."""

from seatrial.core.document import Record


class InventorySettings(Record):
    data_dir: str | None
    mpi: str
    # With `rails`, their names between commas: a fault ends with the expectation that it missed.
    expect: dict[str, str | int | float]
