"""The commands that start ranks: probe the hosts, apply the rules, run, and leave the results."""

import math
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

import yaml

from seatrial.campaign.run.preflight import Preflight, preflight
from seatrial.campaign.suites import benchmark_of
from seatrial.cli.compat.storage import description, gates, layout, terminal
from seatrial.cli.compat.storage.layout import RunFolder
from seatrial.cli.compat.storage.log import RESULT, CommandError, Exit, log
from seatrial.cli.compat.storage.request import Request, given_params
from seatrial.cli.compat.storage.trash import in_use
from seatrial.cli.one_case import shared_scratch, supervise
from seatrial.core.config.units import format_bytes
from seatrial.core.errors import SeatrialError
from seatrial.core.execution.launch import Launch
from seatrial.core.execution.launchers import case_command
from seatrial.core.execution.running import RUNNING
from seatrial.core.files import write_whole
from seatrial.core.plan import LAUNCH, LOG, SPEC
from seatrial.core.result import Result
from seatrial.suites.storage.rules.ruling import Ruling
from seatrial.suites.storage.rules.sequence import RUNS
from seatrial.suites.storage.table import DATAGEN

_MAX_MEMORY_ERROR = 0.1


def _what_if(request: Request) -> None:
    site, case = request.site, request.case
    log.log(RESULT, yaml.safe_dump({"workload": layout.config(case.spec)}, width=math.inf).rstrip())
    site.folder = Path(request.options.results_dir)
    with tempfile.TemporaryDirectory() as scratch:
        launch, benchmark = site.launch_of(case, {}), benchmark_of(case.spec)
        (job := Path(scratch, RUNNING)).mkdir()
        command = case_command(launch, benchmark, case.spec, job, Path(scratch))
    ranks = ", ".join(f"{count} on {x}" for x, count in case.spec.ranks_by_node().items())
    log.log(RESULT, f"Ranks: {ranks}\nCommand: {shlex.join(command).replace(scratch, 'RUN')}")
    if fault := gates.separation_fault(request):
        log.warning(f"Warning: the command would be refused. {fault}")
    gates.apply_rules(request, {})


def run(request: Request) -> None:
    """A run that turns out INVALID does not stop the loops after it."""
    options = request.options
    if options.what_if:
        _what_if(request)
        return
    request.site.check_slurm()
    rulings = [_once(request) for _ in range(options.loops)]
    has_warm_up = options.program == "training" and len(rulings) > RUNS
    for ruling in rulings[1:] if has_warm_up else rulings:
        if refusal := gates.refusal(options, ruling, has_run=True):
            raise refusal


def _once(request: Request) -> Ruling | None:
    if not request.options.division:
        return _recorded(request, lambda folder: _admitted(request, folder))
    # v3.0's rules count the folders in the tree, so a run that is refused gets none.
    (root := Path(request.options.results_dir)).mkdir(parents=True, exist_ok=True)
    with _admitted(request, root) as launch:
        return _recorded(request, lambda _: nullcontext(launch))


def _recorded(
    request: Request, admit: Callable[[Path], AbstractContextManager[Launch]]
) -> Ruling | None:
    folder, spec = RunFolder.create(request.options), request.case.spec
    log.debug(spec.text())
    write_whole(folder.path / SPEC, spec.text())
    folder.write_config(spec, params := given_params(request.options))
    facts = {"params_dict": params, "combined_params": layout.config(spec)}
    with in_use(folder.path), folder.recording(**facts):
        try:
            with admit(folder.path) as launch:
                result = _measure(request, folder.path, launch)
        finally:
            if (folder.path / LOG).exists():
                shutil.copyfile(folder.path / LOG, folder.path / "dlio.log")
        ruling = Ruling.model_validate(x) if (x := result.details.get("rules")) else None
        started, finished = result.provenance.started, result.provenance.finished
        folder.write_metadata(
            **facts,
            status="measured",
            runtime=(finished - started).total_seconds(),
            executed_command=shlex.join(result.provenance.command),
            verification=ruling and ruling.division.lower(),
        )
        if ruling:
            folder.write_summary(result)
        else:
            files, size = result.details["files"], format_bytes(result.details["size_bytes"])
            log.log(RESULT, f"{files:,} files, {size}, are in {result.details['root']}")
        terminal.show(result)
    return ruling


def _measure(request: Request, folder: Path, launch: Launch) -> Result:
    gates.record_separation(request, folder)
    write_whole(folder / LAUNCH, launch.text())
    spec, scratch = request.case.spec, request.site.folder
    result = supervise(spec, folder, launch, scratch=scratch, show=log.info)
    if result.status == "not run":
        raise SeatrialError(f"Not run: {result.reason}")
    return result


@contextmanager
def _admitted(request: Request, folder: Path) -> Iterator[Launch]:
    """Pass every gate, and say how to launch the ranks. `folder` is for the probes' files."""
    site, case, spec = request.site, request.case, request.case.spec
    writes = spec.benchmark == DATAGEN.name or spec.settings.get("writes")
    if fault := gates.separation_fault(request):
        raise CommandError(fault, Exit.AGAINST_THE_RULES)
    for made in (*case.more_folders, *([str(case.data_folder)] if writes else [])):
        Path(made).mkdir(parents=True, exist_ok=True)
    with _probed(request, folder) as findings:
        if fault := findings.fault(spec.nodes, case.data_folder, "take it off --hosts"):
            raise SeatrialError(fault)
        memory = {node: x.fingerprint["memory_gib"] for node, x in findings.answers.items()}
        if spec.benchmark != DATAGEN.name:
            _compare_with_claims(request, memory)
        gates.apply_rules(request, memory)
        if spec.benchmark != DATAGEN.name:
            description.check_or_draft(request.options, findings.answers, spec.nodes)
        # As in mlpstorage, a command runs for as long as it takes.
        yield site.launch_of(case, findings.answers).model_copy(update={"time_limit_s": None})


@contextmanager
def _probed(request: Request, folder: Path) -> Iterator[Preflight]:
    """Run the preflight, and set the site's folder to one that every host sees.

    mlpstorage does not need the results to be shared, so that may be the data folder.
    """
    site, data = request.site, str(request.case.data_folder)
    with ExitStack() as cleanup:
        site.folder = folder
        findings = preflight(site, [data], None)
        if findings.unshared and Path(data).is_dir():
            site.folder = cleanup.enter_context(shared_scratch(Path(data)))
            findings = preflight(site, [data], None)
        yield findings


def _compare_with_claims(request: Request, memory_gib: Mapping[str, int]) -> None:
    claimed, nodes = request.options.client_host_memory_in_gb, request.case.spec.nodes
    node = max(nodes, key=lambda x: abs(memory_gib[x] - claimed))
    if abs(memory_gib[node] / claimed - 1) > _MAX_MEMORY_ERROR:
        log.warning(
            f"Warning: {node} has {memory_gib[node]} GiB of memory, not {claimed}. "
            "The rules are applied to what the hosts have."
        )
    if (count := vars(request.options).get("num_client_hosts")) not in (None, len(nodes)):
        log.warning(f"Warning: --num-client-hosts is {count}, and the ranks run on {len(nodes)}.")
