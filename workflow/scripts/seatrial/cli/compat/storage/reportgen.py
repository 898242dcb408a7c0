"""`reports reportgen`: the runs of a results folder, their sets, and their rulings."""

import csv
import io
import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seatrial.cli.compat.storage import terminal
from seatrial.cli.compat.storage.layout import CONFIG, METADATA, SUMMARY
from seatrial.cli.compat.storage.log import RESULT, CommandError, Exit, log
from seatrial.core import plan
from seatrial.core.attempts import read_attempts
from seatrial.core.config.units import GIB, MIB
from seatrial.core.config.user_files import read_json, read_settings
from seatrial.core.document import digest, json_text
from seatrial.core.errors import SeatrialError
from seatrial.core.files import holds, write_whole
from seatrial.core.result import Result
from seatrial.core.superseded import set_aside
from seatrial.report.table import inert
from seatrial.suites.storage.params import flattened
from seatrial.suites.storage.rules.divisions import RUNS
from seatrial.suites.storage.rules.set_result import sum_up
from seatrial.suites.storage.table import TRAINING

_MAX_BYTES = 64 * MIB
Row = dict[str, Any]


def reportgen(options: Namespace) -> None:
    root = Path(options.results_dir)
    if not root.is_dir():
        raise CommandError(f"The results folder {root} does not exist.", Exit.NO_RESULTS)
    folders = sorted({path.parent for path in root.rglob(f"*{METADATA}")})
    rows, results, unread = [], dict[Path, Result](), 0
    for folder in folders:
        try:
            if row := _row(folder):
                result = Result.load(x) if (x := folder / plan.RESULT).exists() else None
                rows.append(row | _judged(folder, result))
                results |= {folder: result} if result else {}
        except (SeatrialError, ValueError) as error:
            unread += 1
            log.error(f"{folder} is left out, because a file in it is damaged: {error}")
        except (KeyError, TypeError, AttributeError, OverflowError):
            unread += 1
            log.error(f"{folder} is left out: its {SUMMARY} or {CONFIG} is not one of DLIO's.")
    files = {"results.json": json_text(rows), "results.csv": _csv(rows)}
    files["sets.json"] = json_text(list(_sets(results, folders)))
    target = Path(options.output_dir or root)
    for name, text in files.items():
        if not (options.what_if or holds(target / name, text)):
            set_aside(target / name)  # It may be another program's.
            write_whole(target / name, text)
    verb = "would go" if options.what_if else "went"
    log.log(RESULT, f"{len(rows)} run(s) {verb} to {', '.join(files)} in {target}")
    if unread:
        raise CommandError(f"{unread} run(s) could not be read.", Exit.FAILURE)


def _row(folder: Path) -> Row | None:
    if len(paths := list(folder.glob(f"*{METADATA}"))) > 1:
        log.warning(f"Warning: {folder} is left out, because it has several metadata files.")
        return None
    metadata = read_json(paths[0], _MAX_BYTES, "metadata")
    if not (folder / SUMMARY).exists():
        if isinstance(metadata, dict) and metadata.get("status", "measured") != "measured":
            log.warning(f"Warning: {folder} has no result. {metadata.get('cause', '')}".strip())
        return None
    summary = read_json(folder / SUMMARY, _MAX_BYTES, "results")
    parameters = read_settings(folder / CONFIG, typed=True)["workload"]
    trains, generates = (parameters["workflow"].get(x) for x in ("train", "generate_data"))
    return {
        "run_id": str(folder),
        "benchmark_type": "training" if trains or generates else "checkpointing",
        "model": parameters["model"]["name"],
        "command": "datagen" if generates else "run_benchmark" if trains else None,
        "parameters": json.loads(json.dumps(parameters, default=str)),
        "system_info": {
            "total_memory_bytes": round(sum(summary["host_memory_GB"]) * GIB),
            "total_cores": sum(summary["host_cpu_count"]),
        },
        "metrics": summary["metric"],
    }


def _judged(folder: Path, result: Result | None) -> Row:
    log.log(RESULT, f"Run {folder}")
    if not result:
        log.log(RESULT, "  Seatrial did not make this run, and has no evidence to judge it by.")
        return {"rules": None}
    terminal.show(result, "  ")
    return {"rules": result.details["rules"]}


def _sets(results: dict[Path, Result], folders: list[Path]) -> Iterator[Row]:
    """A row for each configuration, whose latest runs are judged as a set."""
    groups: dict[str, list[Path]] = {}
    for folder in sorted(results, key=lambda x: results[x].provenance.started):
        spec = results[folder].spec
        # The two phases of checkpointing may be two calls.
        settings = {k: v for k, v in spec.settings.items() if k not in ("writes", "reads")}
        groups.setdefault(digest([spec.nodes, spec.ranks, settings]), []).append(folder)
    starts = [attempt.started for folder in folders for attempt in read_attempts(folder)]
    for group in groups.values():
        spec, warm_up = results[group[0]].spec, None
        counted = {folder: results[folder] for folder in group}
        if spec.benchmark == TRAINING.name:
            group = group[-RUNS - 1 :]
            warm_up = group.pop(0) if len(group) > 1 else None
        else:
            for phase in ("write", "read"):
                for older in [x for x in group if results[x].spec.settings[f"{phase}s"]][:-RUNS]:
                    counted[older] = _without(phase, counted[older])
            times = {"write_time", "read_time"}
            group = [x for x in group if times & {m.metric for m in counted[x].measurements}]
        runs = [counted[folder] for folder in group]
        outcome = sum_up(results[warm_up] if warm_up else None, runs, starts)
        model = spec.settings["model"]
        heading = f"Set of {len(runs)} run(s) of {model} on {spec.ranks} rank(s)"
        log.log(RESULT, f"{heading}, ending with {group[-1].name}")
        terminal.show(outcome.model_copy(update={"warnings": ()}), "  ")
        yield {
            "benchmark_type": spec.benchmark,
            "model": model,
            "warm_up": warm_up and str(warm_up),
            "runs": list(map(str, group)),
            "means": {m.metric: {"value": m.value, "unit": m.unit} for m in outcome.measurements},
            "rules": outcome.details["rules"],
            "warnings": outcome.warnings,
        }


def _csv(rows: list[Row]) -> str:
    flat = [dict(flattened(row, depth=9)) for row in rows]
    for row in flat:
        row.pop("rules", None)
        faults = (x["text"] for x in row.get("rules.reasons", ()) if x["division"] != "CLOSED")
        row["rules.reasons"] = " ".join(faults)
    text, columns = io.StringIO(), sorted({key for row in flat for key in row})
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([map(inert, columns), *([inert(row.get(x)) for x in columns] for row in flat)])
    return text.getvalue()


def _without(phase: str, run: Result) -> Result:
    kept = tuple(m for m in run.measurements if m.metric not in (f"{phase}_time", f"{phase}_rate"))
    return run.model_copy(update={"measurements": kept})
