"""Inference, time to train, the vector database, and the site's own commands."""

from functools import partial

from seatrial.core.result import Check, Measurement, Outcome
from seatrial.suites.node.recorder import Recorder, outcome_of
from seatrial.suites.time_to_train import measurements, mllog, scoring
from seatrial.suites.vectordb import search
from tests.rigs.showcase.campaign import ALIVE, GPU_MODEL


def add(campaign):
    for provider, rate in (("PyTorch", 92), ("llama.cpp", 148)):
        name = f"inference/llama-3.1-8b-{provider.lower()}-{{}}"
        campaign.on_each(name, "llm", partial(_answer, campaign, provider, rate))
    train = partial(_train, campaign)
    settings = {"runs": []}
    campaign.add("time_to_train/cosmoflow", "set", ALIVE[:16], train, settings=settings)
    campaign.add("vectordb/hnsw-10m", "vector-search", ALIVE[:1], _vectors)
    hpl = Outcome(
        checks=(Check(name="HPL's residual check passed", evidence="0.0012, below 16"),),
        measurements=(Measurement(metric="rate", value=1.31e6, unit="GFLOP/s", better="higher"),),
    )
    campaign.add("commands/hpl", "hpl", ALIVE, lambda: hpl, subject="cluster", seconds=2400)
    campaign.on_each(
        "commands/scratch-disk-{}", "scratch-disk", partial(_disk, campaign), ["gpu15"]
    )


def _answer(campaign, provider, rate, node):
    conditions = {"provider": provider, "model": "Llama 3.1 8B", "precision": "bf16"}
    recorder = Recorder(node, "gpu0", conditions | {"device": GPU_MODEL})
    for category, wait_ms in (("Content generation", 19), ("Summarization", 61), ("Overall", 34)):
        for metric, usual, unit, better in (
            ("time_to_first_token", wait_ms * 120 / rate, "ms", "lower"),
            ("token_rate", rate, "tokens/s", "higher"),
        ):
            samples = [campaign.near(usual) for _ in range(3)]
            own = {"category": category, "prompts": "made up"}
            recorder.add(metric, sum(samples) / 3, unit, better, samples, **own)
    recorder.add("load_time", campaign.near(11), "s", "lower", role="context")
    recorder.add("peak_memory", 4.2e9, "B", "lower", role="context")
    recorder.add("peak_device_memory", 17.3e9, "B", "lower", role="context")
    return outcome_of([recorder])


def _train(campaign):
    runs = []
    for number in range(1, 11):
        start_ms, epochs = 95_000, int(campaign.random.integers(18, 24))
        qualities = [
            (start_ms + 14_000 * x, 0.12 + 0.3 * (1 - x / epochs) ** 1.3)
            for x in range(1, epochs + 1)
        ]
        run = {"benchmark": "cosmoflow", "name": f"result_{number}.txt", "seed": str(number)}
        run |= {"init_ms": (0, 20_000), "staging_ms": (20_000, start_ms), "start_ms": 20_000}
        run |= {"stop_ms": qualities[-1][0], "qualities": qualities, "nodes": 16, "units": 128}
        run |= {"instance": None, "is_smoke": False, "samples": "524288"}
        runs.append(mllog.Run.model_validate(run))
    conditions = {"model": "cosmoflow", "device": GPU_MODEL, "nodes": 16, "ranks": 128, "runs": 10}
    times = scoring.time_to_solution(runs, len(runs))
    found = measurements.of_times("time_to_train", times, conditions, runs)
    found.append(measurements.staging_bandwidth(value=68e9, conditions=conditions))
    spent = [{"training": (x.stop_ms - 95_000) / 1000} for x in runs]
    traces = {str(x + 1): measurements.trace(run, spent[x]) for x, run in enumerate(runs)}
    placement = "Each rank copies its share of the dataset to /local on its node."
    details = {"of": "train", "placement": placement, "traces": traces}
    return Outcome(measurements=tuple(found), details=details)


def _vectors():
    stored = {"engine": "milvus-2.6.0", "vectors": 10**7, "dimension": 1536, "index": "HNSW"}
    shared = partial(Measurement, conditions=stored)
    found = [
        shared(metric="load_rate", value=41_300, unit="vectors/s", better="higher"),
        shared(metric="index_time", value=1260, unit="s", better="lower"),
    ]
    points = []
    for width, rate, recall in ((16, 9400, 0.81), (64, 5100, 0.952), (256, 1720, 0.9931)):
        point = stored | {"search_width": width, "batch_size": 1, "processes": 16, "top_k": 10}
        times = {"mean": 1, "median": 0.9, "p95": 1.6, "p99": 2.3, "p999": 4}
        summary = {f"{name}_latency_ms": x * 16_000 / rate for name, x in times.items()}
        summary |= {"throughput_qps": rate, "recall": recall, "total_queries": 60 * rate}
        points.append(point | summary | {"distribution": "normal"})
        found += search._measurements(summary, point)
    return Outcome(measurements=tuple(found), details={"points": points})


def _disk(campaign, node):
    recorder = Recorder(node)
    recorder.add("read_rate", campaign.near(13.4 if node == "gpu15" else 26.8), "GB/s", "higher")
    return outcome_of([recorder])
