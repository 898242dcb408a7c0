"""DeepCAM's logs, made up."""

import json


def log_of(run_s, *, seed=1, quality=0.9, quality_late_s=0, start_s=1e9, nodes=2):
    """Staging takes 5 s, and ends 2 s before the clock starts."""
    events = [
        (-9, "submission_benchmark", "deepcam"),
        (-9, "number_of_nodes", nodes),
        (-9, "accelerators_per_node", "4"),
        (-9, "seed", seed),
        (-7, "staging_start", None),
        (-2, "staging_stop", None),
        (0, "run_start", None),
        (run_s + quality_late_s, "eval_accuracy", quality),
        (run_s, "run_stop", None),
    ]
    lines = (
        json.dumps({"time_ms": round(1000 * (start_s + at)), "key": key, "value": value})
        for at, key, value in events
    )
    return "".join(f":::MLLOG {line}\n" for line in lines)
