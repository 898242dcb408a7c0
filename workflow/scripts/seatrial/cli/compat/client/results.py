"""MLPerf Client's `results.json`: a line for each model on each provider and device, appended."""

import json
import os
import platform
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from statistics import fmean
from typing import Any

import psutil

from seatrial import __version__
from seatrial.core.files import append_line
from seatrial.core.system import machine
from seatrial.core.system.gpus import gpus
from seatrial.suites.inference.files.sources import name_of, sha256_of
from seatrial.suites.inference.metrics import OVERALL
from seatrial.suites.inference.task import Task
from seatrial.suites.inference.trial import Trial


class Results:
    def __init__(self, folder: Path, config: Path | None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path, self.log = folder / "results.json", folder / "client.log"
        # Fail before the run if it cannot be written, and leave no empty file behind.
        is_new = not os.path.lexists(self.path)
        self.path.open("ab").close()
        if is_new and not self.path.stat().st_size:
            self.path.unlink()
        self._config = {
            "ConfigFile": str(config or ""),
            "ConfigHash": sha256_of(config) if config else "",
        }
        self.begin()

    def begin(self) -> None:
        self._started, self._start_s = datetime.now().astimezone(), time.monotonic()

    def write_log(self, line: str) -> None:
        print(line)
        with suppress(OSError), self.log.open("a", encoding="utf-8", errors="replace") as log:
            print(f"{datetime.now().astimezone():%F %T} {line}", file=log)

    def add(self, task: Task, outcome: Trial | str) -> None:
        """`outcome` is a trial, or the error message if there is none."""
        trial = None if isinstance(outcome, str) else outcome
        minutes, seconds = divmod(round(time.monotonic() - self._start_s, 3), 60)
        line = {
            "BuildVer": f"seatrial {__version__}",
            "Config": "Configuration NOT tested by MLCommons",
            "Config Is Experimental": False,
            **self._config,
            **_task_fields(task),
            "Benchmark Success": bool(trial),
            "Benchmark Start Time": f"{self._started:%m-%d-%Y %H:%M:%S.%f}"[:-3],
            "Avg Inference Duration": 0.0,
            "Benchmark Duration": f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}",
            "Results Verified": False,
            "Skipped Prompts": [],
            "Error Message": "" if trial else outcome,
            "Device Type": task.options.device_type or "",
            "overall_results": None,
            "category_results": {},
            "Output": [],
            **_system_fields(),
            **(_trial_fields(trial) if trial else {}),
        }
        # As ASCII, so that no name or answer can keep a result from being written.
        append_line(self.path, json.dumps(line))


def _task_fields(task: Task) -> dict[str, Any]:
    return {
        "Scenario Name": task.scenario,
        "Model Name": task.model.name,
        "Model Path": task.model.file,
        "Asset Paths": task.assets,
        "Data Paths": task.prompts,
        "Results Verification File": task.expected_tokens,
        "Model File Name": name_of(task.model.file),
        "Assets File Names": [name_of(source) for source in task.assets],
        "Data File Names": [name_of(source) for source in task.prompts],
        "Execution Provider Name": task.provider,
        "EP Configuration": task.options.given,
        "Iterations": task.iterations,
        "WarmUp": task.warm_up,
    }


def _trial_fields(trial: Trial) -> dict[str, Any]:
    def block(category: str, mean: str) -> dict[str, Any]:
        score = trial.scores[category]
        each = [scores[category] for scores in trial.by_iteration]
        return {
            f"{mean} Time to First Token": score.first_token_s,
            f"{mean} 2nd+ Token Generation Rate": score.token_rate or 0,
            "Avg Input Tokens": score.input_tokens,
            "Avg Generated Tokens": score.generated_tokens,
            "Time to First Token by Iteration": [x.first_token_s for x in each],
            "2nd+ Token Generation Rate by Iteration": [x.token_rate or 0 for x in each],
        }

    device, reply = trial.request.device, trial.reply
    skipped: list[list[int]] = [[] for _ in range(trial.prompts[-1].file + 1)]
    for prompt, answer in zip(trial.prompts, reply.answers, strict=True):
        if answer.error:
            skipped[prompt.file].append(prompt.index)
    times_s = (run.last_token_s for _, runs in trial.answered for run in runs)
    return {
        "Avg Inference Duration": round(fmean(times_s), 3),
        "Results Verified": bool(trial.is_verified),
        "Skipped Prompts": skipped,
        "Device Type": device.type,
        "overall_results": block(OVERALL, "Geomean") if OVERALL in trial.scores else None,
        "category_results": {x: block(x, "Avg") for x in trial.scores if x != OVERALL},
        "Output": trial.outputs,
        "Output Tokens": [answer.runs[0].tokens if answer.runs else [] for answer in reply.answers],
        "Device Name": device.name,
        "Device ID": device.index,
        "Runtime": reply.version,
        "Precision": trial.precision,
        "Threads": trial.request.threads,
        "Load Time": reply.load_s,
        "Peak Memory": reply.peak_bytes,
        "Peak Device Memory": reply.peak_device_bytes,
        "Warnings": trial.warnings,
    }


def _system_fields() -> dict[str, Any]:
    found, available_bytes, clock_mhz = gpus(), None, 0
    with suppress(*machine.UNREADABLE):
        available_bytes = psutil.virtual_memory().available
    with suppress(AttributeError, *machine.UNREADABLE):  # Not every platform reports it.
        clock = psutil.cpu_freq()
        clock_mhz = round(clock.max or clock.current) if clock else 0
    facts = {
        "CPUArchitecture": platform.machine(),
        "CPUModel": machine.cpu_model(),
        "CPUCores": machine.cores(),
        "CPULogicalCores": os.cpu_count(),
        "CPUClockSpeed": clock_mhz,
        "GPUCount": len(found),
        "GPUNames": [gpu["model"] for gpu in found],
        "GPUVendors": ["NVIDIA" if "uuid" in gpu else gpu["model"].split()[0] for gpu in found],
        "GPUDriverVersions": [gpu.get("driver", "") for gpu in found],
        "GPUMemorySizes": [gpu.get("memory_bytes", 0) for gpu in found],
        "RAMTotal": machine.memory_bytes(),
        "RAMAvailable": available_bytes,
        "OSName": machine.operating_system(),
        "OSVersion": platform.release(),
    }
    return {f"SysInfo_{name}": value for name, value in facts.items()}
