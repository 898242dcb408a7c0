"""The made-up cluster, and the files that a run leaves in each case's folder."""

from datetime import timedelta

import numpy as np

from seatrial import __version__
from seatrial.core.attempts import Attempt, append_attempt
from seatrial.core.config.acceptance import Acceptance, Criterion, Outliers
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import format_quantity
from seatrial.core.confirmation import reading_folder
from seatrial.core.execution.launch import Launch
from seatrial.core.plan import (
    LAUNCH,
    LOG,
    PLAN,
    RESULT,
    SPEC,
    Case,
    Plan,
    result_digest,
    spec_digest,
)
from seatrial.core.result import Provenance, Result
from seatrial.core.spec import Spec
from tests.rigs.burn_ins import HOUR, START

NODES = tuple(f"gpu{number:02}" for number in range(1, 33))
ALIVE, DEAD = NODES[:-1], NODES[-1]
RACKS = {f"rack{number + 1}": NODES[8 * number : 8 * number + 8] for number in range(4)}
GPUS = tuple(f"gpu{number}" for number in range(8))
GPU_MODEL, FINGERPRINT = "Example GPU 80GB (made up)", "made up"
BURN_IN_S = 4 * HOUR
BEGAN = START - timedelta(hours=16)  # The burn-in comes last, and begins at START.
FILE_SYSTEM = {
    "folder": "/lustre/seatrial",
    "mount_point": "/lustre",
    "source": "192.0.2.10@o2ib:/scratch",
    "type": "lustre",
    "options": "rw,flock",
    "size_bytes": 4 * 10**15,
    "free_bytes": 3 * 10**15,
}
_SUBJECTS = dict.fromkeys(("node", "inference", "commands"), "node")
_SUBJECTS |= dict.fromkeys(("storage", "vectordb"), "storage")


class Campaign:
    def __init__(self, folder, criteria):
        self.folder, self.cases, self.clock = folder, [], BEGAN
        self.criteria = [Criterion.model_validate(criterion) for criterion in criteria]
        self.mounts = {}
        self.random = np.random.default_rng(0)

    def near(self, value, scatter=0.004):
        return float(value * self.random.normal(1, scatter))

    def plan(self, name, benchmark, nodes, *, ranks=None, settings=None, **more):
        suite, case = name.split("/")
        spec = Spec(
            suite=suite, benchmark=benchmark, case=case, method=1, scale="full",
            nodes=tuple(nodes), ranks=ranks or len(nodes), settings=settings or {},
        )  # fmt: skip
        more = {"subject": _SUBJECTS.get(suite, "cluster")} | more
        return self.include(Case(spec=spec, cost=None, **more))

    def include(self, case):
        self.cases.append(case)
        spec = case.spec
        (folder := self.folder / spec.folder).mkdir(parents=True)
        (folder / SPEC).write_text(spec.text())
        (folder / LAUNCH).write_text(Launch(transport="slurm", time_limit_s=HOUR).text())
        return spec

    def add(self, name, benchmark, nodes, measure, *, seconds=120, is_suspect=False, **planned):
        """`measure` gives an outcome. A suspect is measured twice more, as a run would."""
        spec = self.plan(name, benchmark, nodes, **planned)
        result = self.store(spec, measure(), self.folder / name, seconds)
        for number in (2, 3) if is_suspect else ():
            later = reading_folder(name, result_digest(self.folder / name), number)
            (self.folder / later).mkdir(parents=True)
            self.store(spec, measure(), self.folder / later, seconds)
        return result

    def on_each(self, name, benchmark, measure, suspects=(), **planned):
        """A case on each node. `name` has {} for the node. The dead node's case never runs."""
        for node in ALIVE:
            own = {"is_suspect": node in suspects, **planned}
            self.add(name.format(node), benchmark, [node], lambda x=node: measure(x), **own)
        self.plan(name.format(DEAD), benchmark, [DEAD], **planned)

    def store(self, spec, outcome, folder, seconds):
        started, finished = self.clock, self.clock + timedelta(seconds=seconds)
        self.clock = finished if spec.nodes[1:] else started + timedelta(seconds=10)
        command = ["srun", f"--nodelist={fold(spec.nodes)}", f"--ntasks={spec.ranks}", "python"]
        provenance = Provenance(
            hosts=spec.nodes, started=started, finished=finished,
            command=(*command, "-m", "seatrial.cli.rank", f"results/made-up/{spec.folder}"),
            versions={"seatrial": __version__, "python": "3.12.3", "torch": "2.9.0"},
            fingerprints=dict.fromkeys(spec.nodes, FINGERPRINT),
        )  # fmt: skip
        result = Result(spec=spec, provenance=provenance, **dict(outcome))
        (folder / RESULT).write_text(result.text())
        (folder / LOG).write_text(_log(result))
        faults = tuple(x for x in outcome.health if x.is_fault)
        attempt = Attempt(
            started=started, finished=finished, hosts=spec.nodes, spec=spec_digest(spec),
            status=outcome.status, faults=faults,
        )  # fmt: skip
        append_attempt(folder, attempt)
        return result

    def fail(self, spec, cause):
        attempt = Attempt(
            started=self.clock, finished=self.clock, hosts=spec.nodes, spec=spec_digest(spec),
            status="failed", cause=cause,
        )  # fmt: skip
        append_attempt(self.folder / spec.folder, attempt)

    def write_plan(self, **changes):
        plan = Plan(
            campaign="made-up-example", scale="full", seatrial=__version__,
            fingerprints=dict.fromkeys(NODES, FINGERPRINT), cases=tuple(self.cases), racks=RACKS,
            acceptance=Acceptance.of(self.criteria, Outliers(), HOUR),
            run_with=("acceptance.yaml",), burn_in_s=BURN_IN_S, burn_in_nodes=NODES,
            dead={DEAD: f"SLURM has {DEAD} down: Not responding."}, mounts=self.mounts,
        )  # fmt: skip
        (self.folder / PLAN).write_text(plan.model_copy(update=changes).text())


def _log(result):
    lines = [f"{result.spec.case} on {fold(result.spec.nodes)} (a made-up log)"]
    lines += [
        " ".join(filter(None, [m.node, m.part, m.metric, format_quantity(m.value, m.unit)]))
        for m in [x for x in result.measurements if x.role == "result"][:32]
    ]
    return "\n".join([*lines, *result.warnings, ""])
