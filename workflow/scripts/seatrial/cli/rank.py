"""The program that each process of a job runs: `python -m seatrial.cli.rank SCRATCH CAMPAIGN`."""

import importlib.util
import os
import platform
import sys
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path

from seatrial.campaign.suites import benchmark_of
from seatrial.core.benchmark import Job
from seatrial.core.errors import CutShortError, SeatrialError
from seatrial.core.execution import health_watch, in_force, suspension
from seatrial.core.execution.cores import Affinity, require_cores
from seatrial.core.execution.handover import Delivery, Failure, Handover
from seatrial.core.execution.launch import Launch
from seatrial.core.execution.launchers import WORKING_FOLDER, settle_pmix_security
from seatrial.core.execution.locks import occupy_node
from seatrial.core.execution.parent_watch import end_with_folder, end_with_input
from seatrial.core.plan import LAUNCH, SPEC
from seatrial.core.result import Outcome, require
from seatrial.core.spec import Spec
from seatrial.core.system.fingerprint import TOOLS
from seatrial.core.system.garbage import import_quickly
from seatrial.core.system.home import cache_elsewhere_if_read_only
from seatrial.core.system.machine import THREAD_VARIABLES, node_name, package_versions, share_cores


def _as_outcome(returned: object) -> Outcome:
    if not isinstance(returned, Outcome):
        raise SeatrialError(f"measure() must return an Outcome, not {type(returned).__name__}.")
    return returned


def _run(job: Job, launch: Launch, handover: Handover, around: ExitStack) -> Delivery | None:
    benchmark = benchmark_of(job.spec)
    if absent := [name for name in benchmark.requires if not importlib.util.find_spec(name)]:
        outcome = Outcome.not_run(f"{' and '.join(absent)} is not installed on {job.node}.")
        return Delivery(outcome=outcome, hosts=(job.node,), versions={})
    if not benchmark.module.startswith("seatrial."):  # Ours choose their own threads.
        share_cores(job.spec.ranks // len(job.spec.nodes))
        os.environ |= {x: job.spec.env[x] for x in THREAD_VARIABLES if x in job.spec.env}

    def take_node() -> None:
        occupy_node()
        if health_watch.is_needed((benchmark.gpus or launch.gpus) and is_timed):
            around.enter_context(health_watch.watching(handover, launch))

    cores, is_timed = None, benchmark.suite != "inventory"
    if not benchmark.mpi:
        handover.mark_joined()  # From here on, the output is not a launcher's.
        if not benchmark.on_driver:
            in_force.note_variables(handover.folder, job.node, job.spec.env, gpus=benchmark.gpus)
            require((job.node,) == job.spec.nodes, "the right node", f"it ran on {job.node}.")
            if is_timed:  # Other cases wait for the inventory.
                cores = require_cores([Affinity.own(job.node)], launch, launched=False)
            take_node()
        outcome = _as_outcome(import_quickly(benchmark.module).measure(job))
        if cores:
            outcome = cores.added_to(outcome)
        return Delivery(outcome=outcome, hosts=(job.node,), versions={})

    if benchmark.environment:
        os.environ.update(benchmark.environment(job.spec))
    settle_pmix_security()
    from seatrial.core.execution.world import join, library  # Importing it starts MPI.

    world, joined = join(job.spec, job.node, packed=benchmark.packed)
    if affinities := world.gather(Affinity.own(job.node)):
        handover.mark_joined()
        cores = require_cores(affinities, launch, bound=benchmark.packed)
    if world.local_rank == 0:
        in_force.note_variables(handover.folder, job.node, job.spec.env, gpus=benchmark.gpus)
        take_node()
    world.barrier()
    outcome = import_quickly(benchmark.module).measure(job, world)
    not_run = world.gather(outcome if getattr(outcome, "status", "") == "not run" else None)
    if not cores:  # Only rank 0 has them.
        return None
    outcome = cores.added_to(_as_outcome(next(filter(None, not_run), outcome)))
    return Delivery(
        outcome=outcome.model_copy(update={"checks": (joined, *outcome.checks)}),
        hosts=job.spec.nodes,  # as `join` has confirmed
        # In a container they are not the supervisor's.
        versions={"mpi": library(), "python": platform.python_version()}
        | package_versions("numpy", *TOOLS),
    )


def main(scratch: str, campaign_dir: str) -> None:
    end_with_input()
    handover = Handover(Path(scratch))
    handover.entries()  # This host may remember the folder of an earlier attempt.
    end_with_folder(Path(scratch))
    suspension.watch(handover.folder)
    with suppress(OSError):  # Outside a campaign, the node may lack that folder.
        os.chdir(os.environ.get(WORKING_FOLDER, "."))
    cache_elsewhere_if_read_only(handover.folder / "cache")
    around = ExitStack()
    try:
        launch, spec = Launch.load(handover.folder / LAUNCH), Spec.load(handover.folder / SPEC)
        job = Job(spec, Path(campaign_dir), launch.this_node(), launch.verbose)
        if delivery := _run(job, launch, handover, around):
            handover.deliver(delivery)
        around.close()
        return
    except (SeatrialError, OSError, KeyboardInterrupt) as error:
        failure = error
    except Exception as error:
        traceback.print_exc()
        # An error of MPI's means that another rank is lost.
        kind = CutShortError if type(error).__module__.startswith("mpi4py") else SeatrialError
        failure = kind(f"{type(error).__name__} on {node_name()}: {error}")
    try:
        handover.fail(failure)
    except OSError:  # The results disk is what failed.
        print(Failure.of(failure).cause, file=sys.stderr)
    with suppress(OSError):
        sys.stdout.flush()
    with suppress(KeyboardInterrupt):
        around.close()  # Only now, as the cause must not wait for a driver that hangs.
    # An orderly exit would wait in MPI_Finalize for ranks that are waiting for this one.
    if world := sys.modules.get("seatrial.core.execution.world"):
        world.MPI.COMM_WORLD.Abort(1)
    os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
