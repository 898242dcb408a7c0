import importlib
from types import SimpleNamespace

import pytest

from seatrial.campaign.suites import benchmark_of
from seatrial.core.benchmark import Job
from seatrial.core.spec import Spec
from seatrial.suites.node.declared import metrics_of
from tests.rigs.site import NODE, assert_declared


@pytest.fixture
def measure_here(site):
    """A case's outcome from this process, since starting torch takes longer than most of them."""

    def measure(folder):
        job = Job(Spec.load(folder / "spec.json"), site.results, NODE)
        benchmark = benchmark_of(job.spec)
        world = [SimpleNamespace(allgather=lambda value: [value])] if benchmark.mpi else []
        outcome = importlib.import_module(benchmark.module).measure(job, *world)
        assert_declared(outcome.measurements, metrics_of(job.spec))
        return outcome

    return measure
