"""A result under the keys of DLIO's summary.json and of its files for each rank.

There, "GB" and "MB" mean GiB and MiB, and a mean is that of the epochs or checkpoints. Seatrial's
own keys stand beside DLIO's, and name the way in which each figure is reckoned.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from statistics import fmean, pstdev
from typing import Any

from seatrial.analysis.reckoning import Figure, figures
from seatrial.core.config.units import GIB, MIB
from seatrial.core.result import Result
from seatrial.suites.storage.specs import TrainingRun
from seatrial.suites.storage.table import TRAINING

_PHASES = {"write": "save", "read": "load"}
_TOTAL = "total_work_over_total_time"
_KEYS = {
    "au": "au_percentage",
    "samples_per_second": "samples_per_second",
    "bytes_per_second": "read_bytes_per_second",
    "write_rate": "write_bytes_per_second",
    "read_rate": "read_bytes_per_second",
}


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().strftime("%Y-%m-%dT%H:%M:%S.%f")


def _spread(key: str, values: Sequence[float]) -> dict[str, float]:
    return {key.format("mean"): fmean(values), key.format("stdev"): pstdev(values)}


def _checkpoint_metrics(phase: str, times_s: Sequence[float], size_bytes: int) -> dict[str, float]:
    rates = [size_bytes / GIB / seconds for seconds in times_s]
    return {
        **_spread(phase + "_checkpoint_io_{}_GB_per_second", rates),
        **_spread(phase + "_checkpoint_duration_{}_seconds", times_s),
        "checkpoint_size_GB": size_bytes / GIB,
    }


def metrics(result: Result) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if result.spec.benchmark == TRAINING.name:
        au, rates = result.one("au").samples, result.one("samples_per_second").samples
        # DLIO multiplies the samples by their nominal size. These bytes were counted.
        rates_mib = [x / MIB for x in result.one("bytes_per_second").samples]
        found = {
            "train_au_percentage": list(au),
            **_spread("train_au_{}_percentage", au),
            "train_au_meet_expectation": "success" if result.details["au_floor_met"] else "fail",
            "train_throughput_samples_per_second": list(rates),
            **_spread("train_throughput_{}_samples_per_second", rates),
            **_spread("train_io_{}_MB_per_second", rates_mib),
        }
    phases = {"checkpoint_time": "save", "write_time": "save", "read_time": "load"}
    for m in (m for m in result.measurements if m.metric in phases):
        found |= _checkpoint_metrics(phases[m.metric], m.samples, int(m.conditions["size_bytes"]))
    return found


def both_ways(found: Sequence[Figure]) -> dict[str, Any]:
    """Each figure under the name of each way of reckoning."""
    ways: dict[str, dict[str, float | bool]] = {}
    for x in found:
        for way, value in ((_TOTAL, x.total), (f"mean_of_{x.parts}", x.mean)):
            own = ways.setdefault(way, {})
            own[_KEYS[x.metric]] = value
            if x.floor is not None:
                own["au_floor_met"] = value >= x.floor
    return dict(ways)


def moved_bytes(result: Result) -> dict[str, int]:
    """What the ranks counted. For checkpoints it is the tensors, as in the rates."""
    if result.spec.benchmark == TRAINING.name:
        return {"read": sum(x["size_bytes"] for rank in result.details["ranks"] for x in rank)}
    times = {"write_time": "written", "read_time": "read"}
    return {
        times[m.metric]: len(m.samples) * int(m.conditions["size_bytes"])
        for m in result.measurements
        if m.metric in times
    }


def own_keys(result: Result) -> dict[str, Any]:
    """Those that DLIO lacks. Its `metric` has none of them, since programs loop over that."""
    keys = both_ways(figures([result]))
    keys |= {f"bytes_{done}": size for done, size in moved_bytes(result).items()}
    if result.spec.benchmark == TRAINING.name:
        keys["au_floor_judged_by"] = _TOTAL
    return keys


def summary(result: Result) -> dict[str, Any]:
    details, hosts = result.details, result.details["hosts"].values()
    files, per_file, epochs = 0, 1, 0
    if result.spec.benchmark == TRAINING.name:
        chosen = result.spec.settings_as(TrainingRun).workload
        files, per_file, epochs = details["files"], chosen.samples_per_file, chosen.epochs
        size_bytes = files * per_file * chosen.sample_bytes
    else:
        size_bytes = details["size_bytes"]
    return {
        "start": _time(result.provenance.started.timestamp()),
        "end": _time(result.provenance.finished.timestamp()),
        "epochs": epochs,
        "num_accelerators": result.spec.ranks,
        "num_hosts": len(hosts),
        "hostname": details["rank_hosts"][0],
        "num_files_train": files,
        "num_files_eval": 0,
        "num_samples_per_file": per_file,
        "data_size_per_host_GB": size_bytes / len(hosts) / GIB,
        "host_processor_name": details["cpu_model"],
        "host_cpuinfo": details["cpuinfo"],
        "host_meminfo": details["meminfo"],
        "host_memory_GB": [host["memory_bytes"] / GIB for host in hosts],
        "host_cpu_count": [host["cpus"] for host in hosts],
        "potential_caching": [int(x["memory_bytes"] > size_bytes / len(hosts)) for x in hosts],
        "metric": metrics(result),
        **own_keys(result),
    }


def _span(start: float, elapsed_s: float) -> dict[str, Any]:
    return {"start": _time(start), "end": _time(start + elapsed_s), "duration": elapsed_s}


def rank_files(result: Result) -> Iterator[tuple[str, dict[str, Any]]]:
    details = result.details
    own = {
        (m.metric, m.part, m.conditions.get("epoch")): m.value
        for m in result.measurements
        if m.part
    }
    for rank, name in enumerate(details["rank_hosts"]):
        host, stats = details["hosts"][name], dict[str, Any]()
        output = {"hostname": name, "host_cpu_count": host["cpus"]}
        output["host_memory_GB"] = host["memory_bytes"] / GIB
        if result.spec.benchmark == TRAINING.name:
            for number, epoch in enumerate(details["ranks"][rank], start=1):
                elapsed_s = epoch["timing"]["elapsed_s"]
                span = _span(epoch["ended"] - elapsed_s, elapsed_s)
                stats[str(number)] = span | {"block1": span}
                output[str(number)] = {
                    key: {"block1": own[f"rank_{metric}", f"rank {rank}", number]}
                    for key, metric in (("au", "au"), ("throughput", "samples_per_second"))
                }
        else:
            stats["1"] = {
                f"{_PHASES[phase]}_ckpt{number}": _span(one["started"], one["elapsed_s"])
                | {"throughput": details["size_bytes"] / GIB / one["elapsed_s"]}
                for phase, passes in details["ranks"][rank].items()
                for number, one in enumerate(passes, start=1)
            }
        yield f"{rank}_output.json", output
        yield f"{rank}_per_epoch_stats.json", stats
