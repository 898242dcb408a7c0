"""Folders of `seatrial storage` runs, with times that are chosen and not measured."""

import json
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml

from seatrial.cli.compat.storage import layout, summary
from seatrial.core.result import Result
from seatrial.suites.storage.checkpoint import metrics as checkpoint_metrics
from seatrial.suites.storage.rules.ruling import Ruling, rule
from seatrial.suites.storage.training import metrics
from seatrial.suites.storage.training.cache import Residency
from seatrial.suites.storage.training.epoch import Timing
from seatrial.suites.storage.training.histogram import Histogram

_STORED = Path(__file__).parents[1] / "releases/format-1/results/stored/storage"
STEPS, STEP_S, BATCH_BYTES = 1001, 0.1, 50_000_000


def _changed(case, minute, measurements, details, settings, version, reasons=(), **spec):
    """A stored result has all that describes the hosts. Each run takes 50 s of its minute."""
    stored = Result.load(_STORED / case / "result.json")
    started = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=minute)
    times = {"started": started, "finished": started + timedelta(seconds=50)}
    spec |= {"settings": stored.spec.settings | settings, "scale": "full"}
    ruling = Ruling.of(version, [rule(True, "No parameter is changed."), *reasons])
    return stored.model_copy(
        update={
            "measurements": tuple(measurements),
            "warnings": (),
            "details": stored.details | details | {"rules": ruling.model_dump(), "seed": minute},
            "spec": stored.spec.model_copy(update=spec),
            "provenance": stored.provenance.model_copy(update=times),
        }
    )


def training(*waits_s, minute=0, version="v2.0", reasons=(), **settings):
    """One rank waits this long for data in each epoch, beside 100 s of counted steps."""
    (latency := Histogram()).add([1000])
    epochs = [
        metrics.Epoch(
            Timing(
                elapsed_s=(STEPS * STEP_S) * (1 + wait_s / 100), cpu_s=1, counted_s=100 + wait_s,
                data_wait_s=wait_s, barrier_wait_s=0, oversleep_s=0,
            ),
            *(STEPS, STEPS * BATCH_BYTES, Residency(1, 1, 0)),
        )
        for wait_s in waits_s
    ]  # fmt: skip
    records = [metrics.RankRecord("gpu0001", frozenset([0]), 1, epochs, latency, latency)]
    found = metrics.measurements(records, 100, 90, {"cache": "evicted"})
    details = {
        "ranks": [list(map(asdict, epochs))],
        "longest_waits": metrics.longest_waits(records),
        "au_floor_met": found[0].value >= 90,
    }
    details |= {"steps_per_epoch": STEPS, "short_epoch": False}
    return _changed("cosmoflow-h100-x1-e6d379", minute, found, details, settings, version, reasons)


def checkpoints(write_s=(), read_s=(), minute=0, version="v2.0", **spec):
    """Each checkpoint has 8 GiB."""
    times = {"write": write_s, "read": read_s}
    passes = {x: [checkpoint_metrics.Pass(0, s) for s in own] for x, own in times.items() if own}
    record = checkpoint_metrics.RankRecord("node1", passes, dict.fromkeys(passes, 1))
    conditions = {"size_bytes": 2**33, "mode": "subset"}
    found = checkpoint_metrics.measurements([record], 2**33, conditions, "evicted")
    counts = {"writes": len(write_s), "reads": len(read_s)}
    return _changed("llama3-8b-x2-7879cb", minute, found, {}, counts, version, **spec)


def store(root, result):
    below = "training/{}/run" if result.spec.benchmark == "training" else "checkpointing/{}"
    stamp = f"{result.provenance.started:%Y%m%d_%H%M%S}"
    folder = root / below.format(result.spec.settings["model"]) / stamp
    store_foreign(folder, layout.config(result.spec), summary.summary(result))
    (folder / "result.json").write_text(result.text())
    return folder


def store_foreign(folder, workload, dlio_summary, metadata=None):
    """The three files from which mlpstorage reports a run."""
    (folder / "dlio_config").mkdir(parents=True)
    (folder / "dlio_config/config.yaml").write_text(yaml.safe_dump({"workload": workload}))
    (folder / "summary.json").write_text(json.dumps(dlio_summary))
    (folder / f"run_{folder.name}_metadata.json").write_text(json.dumps(metadata or {}))
    return folder
