"""`seatrial storage vectordb`: the flags as a campaign's entry, and its steps on this machine."""

from argparse import Namespace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from seatrial.cli.compat.storage.layout import RunFolder
from seatrial.cli.compat.storage.log import RESULT, CommandError, Exit, log
from seatrial.cli.compat.storage.trash import in_use
from seatrial.cli.one_case import supervise
from seatrial.core.benchmark import Benchmark, Scope
from seatrial.core.config.settings import problems
from seatrial.core.config.units import format_for_other_programs
from seatrial.core.document import json_text
from seatrial.core.errors import SeatrialError
from seatrial.core.files import write_whole
from seatrial.core.plan import LOGS
from seatrial.core.system.machine import node_name
from seatrial.suites.storage.settings import DEFAULT_DATA_DIR
from seatrial.suites.vectordb import suite
from seatrial.suites.vectordb.configs import CONFIGS
from seatrial.suites.vectordb.indexes import INDEXES
from seatrial.suites.vectordb.settings import VectorDb

Steps = list[tuple[Benchmark, BaseModel]]
_KEYS = {
    "index_type": "index",
    "num_query_processes": "processes",
    "search_width": "search_widths",
    "search_limit": "top_k",
    "metric_type": "metric",
}
_INDEX_PARAMS = ("max_degree", "search_list_size", "M", "ef_construction")
_TOP_K = VectorDb.model_fields["top_k"].default


def vectordb(options: Namespace) -> None:
    if options.division == "closed":
        message = "Seatrial does not apply v3.0's rules for the vector database. Use whatif."
        raise CommandError(message, Exit.AGAINST_THE_RULES)
    if options.closed:
        message = "The vector database benchmark is a preview, and has no CLOSED division."
        raise CommandError(message, Exit.AGAINST_THE_RULES)
    _check(options)
    steps = _steps(options)
    if options.what_if:
        log.log(RESULT, steps[-1][1].model_dump_json(indent=1, exclude_none=True))
        return
    for _ in range(options.loops):
        folder = RunFolder.create(options)
        with in_use(folder.path), folder.recording():
            for benchmark, settings in steps:
                _run(benchmark, settings, folder.path, options.index_type)
        folder.write_metadata(status="measured")


def _check(options: Namespace) -> None:
    get = vars(options).get
    if (options.index_type or "").upper() == "AISAQ":
        raise CommandError("AISAQ is not supported: Seatrial does not build or search that index.")
    if (mode := get("benchmark_mode")) == "sweep":
        raise CommandError(
            "--benchmark-mode sweep is not supported here. A campaign sweeps: give it lists for "
            "vectordb's search_widths, batch_sizes and processes."
        )
    if mode == "query_count" and not options.queries:
        raise CommandError("--benchmark-mode query_count needs --queries.")
    if get("recall_k") not in (None, get("search_limit") or _TOP_K):
        raise CommandError("--recall-k must equal --search-limit: every answer is judged whole.")


def _steps(options: Namespace) -> Steps:
    loads = options.command == "datagen"
    keys = _KEYS | {"batch_size": "insert_size" if loads else "batch_sizes"}
    given = {keys.get(name, name): value for name, value in vars(options).items() if value}
    given = {key: value for key, value in given.items() if key in VectorDb.model_fields}
    if params := {x: value for x in _INDEX_PARAMS if (value := vars(options).get(x))}:
        given["index_params"] = params
    if not loads:  # A search takes the index that it finds, whichever the config names.
        given |= {"index": "IVF_FLAT", "index_params": {}}
        given |= {"runtime": f"{options.runtime} s"} if options.runtime else {}
    try:
        entry = VectorDb.model_validate(given)
    except ValidationError as error:
        raise CommandError("; ".join(problems(error)) + ".") from None
    if loads:
        options.index_type = entry.index_type
    elif options.index_type or options.division:  # v3.0's tree has a folder for each index.
        named = options.index_type or ("HNSW" if entry.is_embedded else "DISKANN")
        if (index_type := named.upper()) not in INDEXES:
            raise CommandError(f"Unknown index '{named}'. Give one of {', '.join(INDEXES)}.")
        options.index_type = index_type
    data_dir, name = Path(DEFAULT_DATA_DIR).absolute(), CONFIGS["default"]["collection"]
    index = suite.index_of(entry, data_dir, is_smoke=False, name=name)
    if not loads:
        search = suite.search_of(entry, index.load.place, is_smoke=False)
        return [(suite.SEARCH, search.model_copy(update={"report_count": options.report_count}))]
    load = index.load.model_copy(update={"replaces": "any" if options.force else "none"})
    return [(suite.LOAD, load), (suite.INDEX, index.model_copy(update={"load": load}))]


def _run(benchmark: Benchmark, settings: BaseModel, run_folder: Path, index: str | None) -> None:
    spec = benchmark.case(benchmark.name, settings, Scope("full", (node_name(),)), cost=None).spec
    folder = run_folder if benchmark is suite.SEARCH else run_folder / benchmark.name
    result = supervise(spec, folder, show=log.info)
    if result.status != "measured":
        raise SeatrialError(result.reason)
    for name in result.logs:  # where mlpstorage has them
        (folder / LOGS / name).rename(folder / name)
    for point in result.details.get("points", ()):
        (folder / LOGS).rmdir()
        write_whole(folder / "statistics.json", json_text(point))
    conditions = result.measurements[0].conditions
    log.log(RESULT, ", ".join(f"{key} {value}" for key, value in conditions.items()))
    for m in result.measurements:
        log.log(RESULT, f"  {m.metric:16}{format_for_other_programs(m.value, m.unit)}")
    for warning in result.warnings:
        log.warning(f"Warning: {warning}")
    if benchmark is suite.SEARCH and index not in (None, found := conditions["index"]):
        raise SeatrialError(f"The collection's index is {found}, not {index}. Name that one.")
