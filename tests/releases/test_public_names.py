"""Users' programs rely on these. A release may add a name, a field or an optional argument."""

import importlib
import inspect
import json
import re
import subprocess
import sys
import typing

from seatrial import results
from seatrial.core import errors
from tests.rigs.site import CHECKOUT

ERROR = {"SeatrialError": "(message, defect=None)"}
PLUGIN = {
    "Benchmark": "(suite, name, module, method, mpi=False, packed=False, gpus=False, "
    "on_driver=False, serves_all_nodes=False, runs_steps=False, requires=(), "
    "output='result.json', cost_caveat='', scaled=True, environment=None, "
    "still_holds=None, imports=None, among_fit_nodes=False, fills_its_job=False) "
    "case(self, name, settings, scope, *, cost, ranks=1, "
    "data_folder=None, more_folders=(), needs=())",
    "Bytes": "",
    "Case": "(*, spec, cost, time_limit_s=None, data_folder=None, more_folders=(), "
    "output='result.json', needs=(), follows=False, mpi=None, gpus=False, "
    "verbose=False, files=<factory>, subject=None, shared_storage=False, "
    "side_by_side=False, outlives_a_node=False, by_node=False, not_counted=(), "
    "same_nodes=False, variant=None) label family_label folders prepares",
    "Check": "(*, name, evidence)",
    "Cost": "(*, seconds, files=0, size_bytes=0, slowest_s=0)",
    "Count": "",
    "Defect": "(kind, nodes=(), part='', among=())",
    "Field": "",
    "Folder": "",
    "Job": "(spec, campaign_dir, node, verbose=False)",
    "Measurement": "(*, metric, value, unit, better, role='result', node='', part='', "
    "conditions=<factory>, floor=None, samples=())",
    "Metric": "(name, unit, better, when='', is_sensor=False) can_match(self, glob) "
    "must_match(self, glob)",
    "Outcome": "(*, status='measured', reason='', checks=(), warnings=(), "
    "measurements=(), details=<factory>, sources=<factory>, logs=<factory>, "
    "written=(), health=())",
    "Placement": "(*, nodes=['each'], ranks_per_node=None, expected_time=None, "
    "time_limit=None, side_by_side=None) expected_s for_spec(self) placed(self, scope) "
    "each_node_alone(self)",
    "Scope": "(scale, nodes, slots=<factory>, memory_bytes=<factory>, mpi='', "
    "launcher_flags=(), fault=..., on_slurm=False, "
    "data_folder=PosixPath('data'), group_of=<factory>, skips=<factory>, hardware=<factory>, "
    "first_working_folder='', rails=<factory>, racks=<factory>, results_folder='', "
    "has_storage=False, more_data_folders=()) fault(nodes, folder) first_node rail_names "
    "each_group(self) "
    "running(self, name) holding(self, count) first(self, count) "
    "deal(self, ranks) ranks(self, per_node) groups(self, sizes) "
    "each_node(self)",
    "Seconds": "",
    "Settings": "()",
    "Suite": "(*, name, description, settings, is_list=False, benchmarks, "
    "user_named=None, plan, shared_storage, subject, narrow=None, "
    "to_write=..., refusals=None, clean=None, report=None, metrics=None) to_write(cases)",
    "require": "(held, name, evidence, defect=None)",
    "single_benchmark": "(name, module, *, description, settings=..., mpi=False, gpus=False, "
    "shared_storage=False, method=1, metrics=None)",
}
PUBLIC = {
    "seatrial.results": ERROR | {"load_measurements": "(folder)"},
    "seatrial.mpi": ERROR
    | {
        "benchmark": "(comm, name, *, dtype=None, max_size=None, iterations=None, "
        "engine='native', buffers='host', verbose=True, csv=None, overwrite=False)",
        "Table": "(rows, conditions, warnings, cpus_by_rank, csv)",
        "Row": "(size_bytes, iterations, means_s, time_s, percentiles_s, bytes_per_s, "
        "bus_bytes_per_s, messages_per_s, heap_bytes) min_s max_s avg_s",
    },
    "seatrial.plugin": ERROR | PLUGIN,
    "seatrial.suites.inference.providers.table": {
        "Provider": "(name, module, formats=('transformers',), packages=(), extra='', program='', "
        "options=(), precisions=(), needs='')",
    },
    "seatrial.suites.inference.providers.interface": {
        "SEED": "1",
        "Device": "(*, type, index=0, name, vendor='', handle='') part",
        "Request": "(*, model, tokenizer, device, options, threads, context_tokens)",
        "Loaded": "(generate, version, precision='', peak_device_bytes=None, pid=<factory>)",
        "Stopwatch": "(search) wants_more(self, token) run(self)",
        "Options": "(*, device_type=None, device_id=None, device_vendor=None, precision=None, "
        "num_of_threads=None, num_streams=None, backend=None, gpu_layers=None, fa=None, "
        "no_mmap=None, **extra_data) given",
        "Search": "(*, new_tokens, stop_tokens=(), method='greedy', temperature=1, top_k=0, "
        "top_p=1)",
        "Run": "(*, tokens, first_token_s, last_token_s)",
    },
}
INTERNAL = {
    "absent_packages",
    "among",
    "lacking",
    "short_digest",
    "with_health",
}  # methods of public classes


def shape(thing):
    """How it is called, and then its own properties and methods."""
    if not callable(thing):
        return "" if isinstance(thing, property) else repr(thing)
    if not thing.__module__.startswith("seatrial") or typing.get_origin(thing):
        return ""  # a type of a setting, or another library's function
    if hasattr(thing, "model_rebuild"):
        thing.model_rebuild()  # A model has no signature until its first use.
    parameters = inspect.signature(thing).parameters.values()
    call = inspect.Signature([x.replace(annotation=x.empty) for x in parameters])
    members = [
        name + shape(x)
        for name, x in vars(thing).items()
        if (inspect.isfunction(x) or isinstance(x, property))
        and not (name.startswith("_") or name in INTERNAL)
    ]
    return re.sub(r"<(function|class) .*?>", "...", " ".join([str(call), *members]))


def shapes():
    modules = map(importlib.import_module, PUBLIC)
    return {m.__name__: {x: shape(getattr(m, x)) for x in m.__all__} for m in modules}


def test_the_public_modules_keep_their_names_and_signatures():
    """In a process of its own, because importing `seatrial.mpi` starts MPI."""
    code = f"import json, runpy; print(json.dumps(runpy.run_path({__file__!r})['shapes']()))"
    assert json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=CHECKOUT)) == PUBLIC


def test_the_error_is_one_class_under_both_of_its_names():
    assert results.SeatrialError is errors.SeatrialError


def test_the_manual_lists_the_same_names():
    rows = re.findall(
        r"^\| `(seatrial\.\S+)` \|(.*?)\|", (CHECKOUT / "docs/results.md").read_text(), re.M
    )
    assert {x: {*re.findall(r"`(\w+)`", names)} for x, names in rows} == {
        x: {*names} for x, names in PUBLIC.items()
    }
