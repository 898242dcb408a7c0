"""SuperBench's names for our measurements: `<benchmark>[:<label>]/<metric>[:<rank>]`."""

import re
from collections.abc import Mapping

from seatrial.analysis.series import Series

# The keys under which SuperBench's default configuration runs these models.
_MODEL_KEYS = ("gpt", "bert", "lstm", "resnet", "densenet", "vgg")
_OF_NCCL_TESTS = {"bus_bandwidth": "busbw", "algorithm_bandwidth": "algbw", "time": "time"}
# A rule such as `gemm-flops/.*ops` matches these, which an older file of baselines cannot have.
_ADDED = re.compile(r"gemm-flops/(sustained|fp4)_|gpu-copy-bw/(shared_|.*(_and_|gpu_all))")


def key_of(benchmark: str, family: str) -> str:
    """A label tells apart the cases that give one metric."""
    if benchmark == "command":
        return f"command:{family.removeprefix('command-').removesuffix('-*')}"
    labels = re.findall(r"-(\d+nodes)(?:-\*)?$", family)
    if benchmark == "model-benchmarks":
        benchmark = next((f"{x}_models" for x in _MODEL_KEYS if family.startswith(x)), benchmark)
        labels += [] if "-parallel" in family else ["device"]
    return ":".join([benchmark, *labels])


def stem(series: Series) -> str:
    metric, facts = series.metric, series.conditions
    if series.suite == "node" and series.benchmark == "nccl-tests" and metric in _OF_NCCL_TESTS:
        metric = f"{facts['operation']}_{facts['size_bytes']}_{_OF_NCCL_TESTS[metric]}"
    return f"{key_of(series.benchmark, series.family)}/{metric}"


def of_parts(series: Series) -> dict[str, str]:
    """Each part's name. A GPU or an adapter has its number as the rank."""
    name, parts = (
        stem(series),
        sorted({location.part for location in series.locations}, key=_naturally),
    )
    if series.benchmark == "ib-loopback" or (
        "/" in parts[0].lstrip("/") and series.unit == "errors"
    ):
        return {part: f"{name}:{index}" for index, part in enumerate(parts)}
    numbers = {part: re.fullmatch(r"(?:gpu|numa)(\d+)", part) for part in parts}
    # There is one measurement for a node's matmul, that of its slowest GPU.
    is_plain = series.benchmark in ("matmul", "gpu-copy-bw")
    return {x: name if is_plain or not n else f"{name}:{n[1]}" for x, n in numbers.items()}


def _naturally(part: str) -> list[str]:
    return [word.zfill(9) if word.isdigit() else word for word in re.split(r"(\d+)", part)]


def without_rank(metric: str) -> str:
    return re.sub(r":\d+$", "", metric)


def benchmark_of(name: str) -> str:
    """Of a metric or of a pattern."""
    return re.split("[/:]", name, maxsplit=1)[0]


def is_deterministic(metric: str) -> bool:
    """Whether healthy nodes agree on it to the last bit. SuperBench too goes by the name."""
    return "deterministic" in metric


def may_lack_a_baseline(metric: str) -> bool:
    return bool(_ADDED.match(metric))


def baseline_of(metric: str, baselines: Mapping[str, float]) -> float | None:
    whole = [metric.partition("/")[0]] if ":" not in metric else []
    return next(
        (baselines[x] for x in (metric, without_rank(metric), *whole) if x in baselines), None
    )
