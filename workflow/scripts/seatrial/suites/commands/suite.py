"""The suite's declaration, and its entries as cases."""

from dataclasses import replace

from seatrial.core.benchmark import Benchmark, Scope
from seatrial.core.errors import SeatrialError, concerning
from seatrial.core.plan import Case, Cost
from seatrial.core.suite import Suite
from seatrial.suites.commands.declared import metrics_of
from seatrial.suites.commands.files import digests
from seatrial.suites.commands.parsers.table import PARSERS
from seatrial.suites.commands.settings import ClusterCommand, Command

COMMAND = Benchmark("commands", "command", f"{__package__}.measure", 1, gpus=True, runs_steps=True)


def completed(cases: list[Case], command: Command) -> list[Case]:
    """With what follows from the command itself, wherever it runs."""
    more = {
        "files": digests(command),
        "subject": "storage" if command.on_shared_storage else "node",
        # Cases that write one output file must not overlap either.
        "shared_storage": command.on_shared_storage or bool(command.output),
    }
    return [case.model_copy(update=more) for case in cases]


def _side_by_side(command: ClusterCommand) -> bool:
    """A program that no parser knows may load a file system, or write one file from every group."""
    if command.on_shared_storage or command.output:
        if command.side_by_side:
            why = "load shared storage" if command.on_shared_storage else "write one output file"
            raise SeatrialError(f"its cases {why}, so they take turns. Leave out side_by_side.")
        return False
    if command.side_by_side is None:
        return bool(command.parser and not PARSERS[command.parser].shared_storage)
    return command.side_by_side


def _cases(command: ClusterCommand, scope: Scope) -> list[Case]:
    if command.uses_pyxis and not scope.on_slurm:
        raise SeatrialError("pyxis is a plugin of SLURM. Add cluster.slurm, or use apptainer.")
    benchmark, cost = replace(COMMAND, name=command.name), Cost(seconds=command.expected_s)
    own = command.for_spec()
    more = {"time_limit_s": command.time_limit, "side_by_side": _side_by_side(command)}
    cases = []
    for label, group, ranks in command.placed(scope):
        is_launched = ranks > 1 or command.ranks_per_node or command.uses_pyxis
        launcher = {"launcher": [scope.mpi, *scope.launcher_flags]} if is_launched else {}
        name = f"{command.name}-{label}"
        case = benchmark.case(name, own | launcher, group, cost=cost, ranks=ranks)
        cases.append(case.model_copy(update=more))
    return completed(cases, command)


def plan(commands: list[ClusterCommand], scope: Scope) -> list[Case]:
    cases = []
    for number, command in enumerate(commands):
        with concerning(f"commands[{number}]"):
            if any(command.name == earlier.name for earlier in commands[:number]):
                raise SeatrialError("an earlier command has the same name.")
            cases += _cases(command, scope)
    return cases


SUITE = Suite(
    name="commands",
    description="The site's own programs, such as HPL, IOR and nccl-tests.",
    settings=ClusterCommand,
    is_list=True,
    benchmarks=(),
    user_named=COMMAND,
    plan=plan,
    shared_storage=False,
    subject="node",
    narrow=lambda commands, nodes: [x for each in commands if (x := each.each_node_alone())],
    metrics=metrics_of,
)
