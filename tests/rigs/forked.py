"""Cases of one rank, measured in a fork of the test's process with a real MPI of that one rank.

That takes a tenth of the time of `seatrial measure`, which starts two interpreters.
"""

import importlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

from seatrial.campaign.suites import benchmark_of
from seatrial.core.benchmark import Job
from seatrial.core.errors import SeatrialError, defect_of, explain
from seatrial.core.result import Provenance, Result, now
from seatrial.core.spec import Spec
from seatrial.core.system import mpi_install
from tests.rigs.site import NODE, Site, as_declared


def _measure(spec, campaign_dir):
    benchmark, arguments = benchmark_of(spec), [Job(spec, campaign_dir, NODE)]
    if benchmark.mpi:
        os.environ["MPI4PY_LIBMPI"] = str(mpi_install.bundled().library)
        from seatrial.core.execution.world import join  # Importing it starts MPI.

        arguments.append(join(spec, NODE)[0])
    try:
        return importlib.import_module(benchmark.module).measure(*arguments)
    except (SeatrialError, OSError) as error:
        return SeatrialError(explain(error), defect_of(error))


class ForkingSite(Site):
    """Starts `seatrial measure` only for several ranks, steps, a prefix or planted code."""

    def size(self, *entries, **settings):
        return super().size(*entries, **{"datagen_ranks_per_node": 1} | settings)

    def measure(self, folder):
        spec, started = Spec.load(folder / "spec.json"), now()
        if not self._can_fork(spec):
            return self.launch(folder)
        outcome = self._fork(spec)
        assert not isinstance(outcome, SeatrialError), outcome
        provenance = Provenance(
            hosts=spec.nodes,
            started=started,
            finished=now(),
            command=(),
            versions={},
            fingerprints={},
        )
        result = Result(**dict(outcome), spec=spec, provenance=provenance)
        (path := folder / benchmark_of(spec).output).write_text(result.text())
        return as_declared(Result.load(path))

    def launch(self, folder):
        """With `seatrial measure`, whatever the case."""
        return super().measure(folder)

    def refusal(self, folder):
        if not self._can_fork(Spec.load(folder / "spec.json")):
            return super().refusal(folder)
        return str(self.error(folder))

    def error(self, folder):
        """What a case of one rank raises."""
        error = self._fork(Spec.load(folder / "spec.json"))
        assert isinstance(error, SeatrialError)
        return error

    def _can_fork(self, spec):
        benchmark = benchmark_of(spec)
        if benchmark.on_driver:
            return True
        return benchmark.mpi and spec.ranks == 1 and not (self.prefix or self.planted)

    def _fork(self, spec):
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            return pool.submit(_measure, spec, self.results).result()
