"""Run a scenario file's tasks one after another. A failed task does not stop the others."""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from seatrial.cli.compat.client import listing
from seatrial.cli.compat.client.grammar import parser
from seatrial.cli.compat.client.results import Results
from seatrial.core.config.settings import validated
from seatrial.core.errors import SeatrialError, explain
from seatrial.suites.inference.files.cache import Cache
from seatrial.suites.inference.files.gather import gather
from seatrial.suites.inference.files.sources import LOCAL
from seatrial.suites.inference.models import tasks_of_models
from seatrial.suites.inference.providers.table import provider_named
from seatrial.suites.inference.runtime import Runtime
from seatrial.suites.inference.scenario import System, read_scenarios
from seatrial.suites.inference.settings import InferenceSettings
from seatrial.suites.inference.task import Task
from seatrial.suites.inference.trial import NotRunError, devices_for, run_on

_WITHOUT_A_FILE = ("model", "provider", "option", "prompt_file", "lengths", "iterations")


def main(words: Sequence[str]) -> int:
    arguments = parser().parse_args(words)
    sys.stdout.reconfigure(errors="replace", line_buffering=True)  # type: ignore[union-attr]
    if arguments.list_models:
        return listing.models()
    if arguments.enumerate_devices:
        named = arguments.config or arguments.model
        return listing.devices(_tasks(arguments)[1] if named else [], Runtime(lambda line: None))
    system, tasks = _tasks(arguments)
    if arguments.what_if:
        return listing.what_if(tasks)
    behaviour = arguments.download_behaviour or system.behaviour
    copies = arguments.cache_local_files
    cache = Cache(arguments.data_dir, behaviour, system.copies_local if copies is None else copies)
    if behaviour == "deps_only":
        return _fetch(tasks, cache)
    status = _run(arguments, system, tasks, cache)
    pauses = bool(arguments.config) if arguments.pause is None else arguments.pause
    if pauses and sys.stdin.isatty() and sys.stdout.isatty():
        with suppress(EOFError):
            input("Press Enter to exit.")
    return status


def _tasks(arguments: argparse.Namespace) -> tuple[System, list[Task]]:
    conflicts = [name for name in _WITHOUT_A_FILE if getattr(arguments, name)]
    if arguments.config and conflicts:
        raise SeatrialError(f"--{conflicts[0].replace('_', '-')} cannot be combined with -c.")
    if arguments.config:
        content, tasks = read_scenarios(arguments.config, arguments.prompts)
        system = content.system
    elif arguments.model:
        system, tasks = System(), list(tasks_of_models(_settings(arguments), is_smoke=False))
    else:
        raise SeatrialError("Name a scenario file with -c, or a model with --model.")
    wanted = arguments.device_id
    device = {"device_id": None if wanted == "all" else int(wanted)} if wanted else {}
    changes = {"skips_failed": bool(arguments.skip_failed_prompts)}
    return system, [
        x.model_copy(update=changes | {"options": x.options.model_copy(update=device)})
        for x in tasks
    ]


def _settings(arguments: argparse.Namespace) -> InferenceSettings:
    pairs = [text.partition("=") for text in arguments.option or ()]
    if bare := [key for key, _, value in pairs if not value]:
        raise SeatrialError(f"--option: expected KEY=VALUE, not '{bare[0]}'.")
    config = {key: value for key, _, value in pairs}
    names = [x for text in arguments.provider or ["PyTorch"] for x in text.split(",") if x]
    given = {"models": arguments.model, "providers": [{"name": x, "config": config} for x in names]}
    given |= {"prompts": arguments.prompt_file, "lengths": arguments.lengths}
    return validated(InferenceSettings, given | {"iterations": arguments.iterations})


def _fetch(tasks: list[Task], cache: Cache) -> int:
    """Fetch even for a provider that is not installed: the cache may be for another machine."""
    failed = False
    for task in tasks:
        provider = provider_named(task.provider)
        if reason := task.unsupported or ("" if provider.module else provider.lacking()):
            print(f"{listing.title(task)}: not fetched. {reason}")
            continue
        try:
            print(f"{listing.title(task)}: {len(gather(task, cache).hashes)} files are ready.")
        except (SeatrialError, OSError) as error:
            print(f"{listing.title(task)}: failed. {explain(error)}", file=sys.stderr)
            failed = True
    return int(failed)


def _run(arguments: argparse.Namespace, system: System, tasks: list[Task], cache: Cache) -> int:
    results, counts = Results(arguments.output_dir, arguments.config), Counter[str]()
    named = (arguments.temp_dir or system.temp_path).removeprefix(LOCAL)
    if temp_folder := Path(named) if named else None:
        temp_folder.mkdir(parents=True, exist_ok=True)
    if arguments.logger:
        results.write_log(f"--logger has no effect. The log is {results.log}.")
    runtime = Runtime(results.write_log, temp_folder)

    def fail(task: Task, error: SeatrialError | OSError) -> None:
        counts[status := "not run" if isinstance(error, NotRunError) else "failed"] += 1
        results.write_log(f"{listing.title(task)}: {status}. {explain(error)}")
        results.add(task, f"{status.capitalize()}. {explain(error)}")

    for task in tasks:
        results.begin()
        try:
            devices = devices_for(task, runtime)  # before a download that might be of no use
            files = gather(task, cache)
        except (SeatrialError, OSError) as error:
            fail(task, error)
            continue
        for device in devices if arguments.device_id == "all" else devices[:1]:
            results.begin()
            results.write_log(f"{listing.title(task)}: on {device.part}, {device.name}")
            try:
                trial = run_on(device, task, files, runtime)
            except (SeatrialError, OSError) as error:
                fail(task, error)
            else:
                try:
                    results.add(task, trial)
                finally:  # On a full disk, the terminal still gets the figures.
                    print(listing.table(trial))
                counts["measured"] += 1
    print(f"{', '.join(f'{n} {status}' for status, n in counts.items())}. See {results.path}.")
    return int(bool(counts["failed"]) or not counts["measured"])
