"""DeepCAM's logs, made up."""

import json


def log_of(run_s, *, seed=1, quality=0.9, quality_late_s=0, start_s=1e9, nodes=2, status=None):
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
    if quality_late_s:
        events[-2:] = reversed(events[-2:])
    return "".join(
        event(start_s + at, key, value, **({"status": status} if key == "run_stop" else {}))
        for at, key, value in events
    )


def event(at_s, key, value=None, **metadata):
    content = {"time_ms": round(1000 * at_s), "key": key, "value": value, "metadata": metadata}
    return f":::MLLOG {json.dumps(content)}\n"
