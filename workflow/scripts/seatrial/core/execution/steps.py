"""The jobs of a case that cannot be planned, because each depends on the result of the last."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path

from seatrial.core.benchmark import Benchmark
from seatrial.core.document import DamagedFileError
from seatrial.core.execution.handover import Handover
from seatrial.core.execution.job_watch import wait_until_resumed
from seatrial.core.execution.launch import Launch
from seatrial.core.execution.process import Ending, follow
from seatrial.core.files import write_whole
from seatrial.core.plan import SPEC, Case
from seatrial.core.result import Result
from seatrial.core.spec import Spec

STEPS = "steps"


@dataclass(frozen=True)
class Steps:
    """Each has a folder like that of a case, inside its case's."""

    folder: Path
    fingerprints: Mapping[str, str]
    since: datetime | None  # A step that began before this is not taken over.
    start: Callable[[Benchmark, Spec, Path], Result]
    say: Callable[[str], None]
    launch: Launch
    handover: Callable[[], Handover]  # for a case that starts a program of the user's on its nodes
    env: Mapping[str, str] = field(default_factory=dict)  # the case's, which every step gets

    @property
    def time_limit_s(self) -> float | None:
        return self.launch.time_limit_s

    def follow(
        self, command: list[str], on_line: Callable[[str], None], *, has_input: bool
    ) -> Ending:
        """Run a program of the user's, within the case's time limit."""
        wait = partial(wait_until_resumed, self.launch, self.say)
        return follow(command, self.time_limit_s, on_line, has_input=has_input, at_limit=wait)

    def stored(self, step: Case) -> Result | None:
        """A result of an unfinished attempt, if its spec and fingerprints still match."""
        with suppress(FileNotFoundError, DamagedFileError):
            result = Result.load(self.folder / step.spec.case / step.output)
            then = result.provenance.fingerprints
            unchanged = all(then.get(x) == self.fingerprints.get(x) for x in step.spec.nodes)
            recent = not self.since or result.provenance.started > self.since
            return result if result.spec == self._spec(step) and unchanged and recent else None
        return None

    def run(self, benchmark: Benchmark, step: Case) -> Result:
        spec = self._spec(step)
        write_whole(self.folder / spec.case / SPEC, spec.text(), durable=False)
        return self.start(benchmark, spec, self.folder / spec.case)

    def _spec(self, step: Case) -> Spec:
        return step.spec.model_copy(update={"env": dict(self.env)})
