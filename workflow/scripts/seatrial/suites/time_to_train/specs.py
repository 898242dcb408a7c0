"""The settings in the suite's specs."""

from seatrial.core.document import Record
from seatrial.suites.time_to_train.settings import Method, Throughput


class Fields(Record):
    root: str


class Order(Record):
    """One run, or the instances that train at once."""

    model: str
    number: int
    seed: int | None
    root: str = ""
    method: Method = Method()
    command: tuple[str, ...] = ()
    throughput: Throughput | None = None
    needed: int = 1  # instances that have to converge


class SetOrder(Record):
    runs: tuple[str, ...]
