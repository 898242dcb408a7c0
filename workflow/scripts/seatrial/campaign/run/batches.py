"""Under SLURM, the pending single-node benchmarks of a node share one job.

Snakemake's groups cannot serve: when one job of a group fails, the others' results are removed.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from seatrial.campaign.suites import benchmark_of
from seatrial.core.confirmation import CONFIRM
from seatrial.core.groups import grouped
from seatrial.core.plan import Case, Cost

LISTED, DONE = "cases.txt", "done"


@dataclass(frozen=True)
class Batch:
    cases: Mapping[str, Case]  # by the folder that is to hold the result

    @property
    def listing(self) -> str:
        return "".join(f"{name}\n" for name in self.cases)

    @property
    def as_one(self) -> Case:
        """The batch as one case, which says what its job has to ask for."""
        cases = list(self.cases.values())
        limits = [case.time_limit_s for case in cases]
        together = {
            "cost": Cost(seconds=sum(case.cost.seconds for case in cases if case.cost)),
            "time_limit_s": sum(filter(None, limits)) if all(limits) else None,
            "gpus": any(benchmark_of(case.spec).gpus for case in cases),
        }
        return cases[0].model_copy(update=together)


def _can_share_a_job(case: Case) -> bool:
    is_on_node = case.subject == "node" and not benchmark_of(case.spec).on_driver
    is_independent = not (case.needs or case.prepares or case.shared_storage)
    return is_on_node and is_independent and case.spec.ranks == 1


def batches(pending: Mapping[str, Case]) -> dict[str, Batch]:
    """Each batch, by its folder."""
    sharing = (name for name, case in pending.items() if _can_share_a_job(case))
    found = grouped(sharing, lambda name: _folder(name, pending[name]))
    return {key: Batch({x: pending[x] for x in names}) for key, names in found.items() if names[1:]}


def _folder(name: str, case: Case) -> str:
    """Later readings are kept apart by suite, since a report may ask for one suite alone."""
    folder = f"batches/{case.spec.nodes[0]}"
    return folder if name == case.spec.folder else f"{folder}+{CONFIRM}-{case.spec.suite}"
