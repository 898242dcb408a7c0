"""The settings in the suite's specs."""

from seatrial.core.document import Record
from seatrial.suites.inference.task import Task


class Work(Record):
    task: Task
    local_files: str  # a digest, by which an edited prompt or model is measured again
    fetched_in: str  # the folder of the step that fetches


class Fetching(Work):
    cache_dir: str
    behaviour: str
    copies_local: bool
