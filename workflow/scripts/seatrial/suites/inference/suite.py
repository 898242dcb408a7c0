"""The suite's declaration, and its section of the campaign file expanded into cases."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from seatrial.core.benchmark import USUAL_GPUS, Benchmark, Scope
from seatrial.core.document import digest
from seatrial.core.errors import concerning
from seatrial.core.plan import Case, Cost
from seatrial.core.result import Result
from seatrial.core.spec import Spec
from seatrial.core.suite import Suite
from seatrial.suites.inference.declared import metrics_of
from seatrial.suites.inference.files.sources import local_path, stamp
from seatrial.suites.inference.models import tasks_of_models
from seatrial.suites.inference.providers.table import provider_named
from seatrial.suites.inference.scenario import System, read_scenarios
from seatrial.suites.inference.settings import InferenceSettings
from seatrial.suites.inference.specs import FetchSettings, LlmSettings
from seatrial.suites.inference.task import Task

_LOAD_S, _RUN_S, _FETCH_S = 60, 15, 3600  # of a model of 8 billion parameters
_TINY_S = 6  # to import a runtime, and to make or run the tiny model
_SLOWDOWN = 5


def _files_exist(manifest: Result) -> bool:
    return all(Path(path).exists() for path in manifest.details.get("hashes", ()))


def _runtime(spec: Spec) -> dict[str, str]:
    provider = provider_named(spec.settings_as(LlmSettings).task.provider)
    names = (*provider.packages, "transformers") if provider.module else ()
    return dict.fromkeys(names, provider.extra) | ({"torch": ""} if names else {})


FETCH = Benchmark(
    "inference",
    "fetch",
    f"{__package__}.fetch",
    method=1,
    on_driver=True,
    serves_all_nodes=True,
    output="manifest.json",
    scaled=False,
    still_holds=_files_exist,
)
LLM = Benchmark("inference", "llm", f"{__package__}.measure", method=1, gpus=True, imports=_runtime)


def plan(settings: InferenceSettings, scope: Scope) -> list[Case]:
    with concerning("inference"):
        listed = list(_tasks(settings, scope))
    cases, counts, each_node = list[Case](), Counter[str](), scope.each_node()
    for label, task, system in listed:
        name = _slug(label, task)
        counts[name] += 1
        if counts[name] > 1:
            name += f".{counts[name]}"
        stamps = [stamp(source) for source in task.sources if local_path(source)]
        fetched_in = f"inference/fetch-{name}"
        llm = LlmSettings(task=task, local_files=digest(stamps), fetched_in=fetched_in)
        in_file = system.behaviour if system.behaviour in ("forced", "skip_all") else "normal"
        fetch = FetchSettings(
            **dict(llm),
            cache_dir=settings.cache_dir or str(Path("downloads").absolute()),
            behaviour=settings.download or in_file,
            copies_local=system.copies_local,
        )
        is_small = task.model.file == "random:tiny"
        cost = Cost(seconds=_TINY_S if is_small else _FETCH_S)
        cases.append(FETCH.case(f"fetch-{name}", fetch, scope.first(1), cost=cost))
        runs = (len(task.prompts) + len(task.lengths)) * (task.warm_up + task.iterations)
        device_s = (_TINY_S if is_small else _LOAD_S + runs * _RUN_S) + runs * task.delay_s
        for node, alone in each_node.items():
            # Devices take turns. One CPU may be as slow as a node's GPUs together.
            seconds = max(alone.first_node.gpus, 1) * device_s
            cost = Cost(seconds=seconds, slowest_s=_SLOWDOWN * USUAL_GPUS * device_s)
            cases.append(LLM.case(f"{name}-{node}", llm, alone, cost=cost, needs=(fetched_in,)))
    return cases


def _tasks(settings: InferenceSettings, scope: Scope) -> Iterator[tuple[str, Task, System]]:
    for path in (Path(name).expanduser() for name in settings.scenarios):
        content, tasks = read_scenarios(path, settings.prompt_set)
        names = {task.model.name for task in tasks}
        for task in tasks:
            yield task.model.name if len(names) > 1 else path.stem, task, content.system
    for task in tasks_of_models(settings, is_smoke=scope.scale == "smoke"):
        yield task.model.name.replace(" weights)", ""), task, System()


def _slug(label: str, task: Task) -> str:
    parts = [label[:32], task.provider[:16], task.options.device_type, task.options.precision]
    return re.sub(r"[^a-z0-9._]+", "-", "-".join(filter(None, parts)).lower()).strip("-.")


SUITE = Suite(
    name="inference",
    description="LLM inference on each node.",
    settings=InferenceSettings,
    benchmarks=(FETCH, LLM),
    plan=plan,
    shared_storage=False,
    subject="node",
    narrow=lambda settings, nodes: settings,
    report=f"{__package__}.report",
    metrics=metrics_of,
)
