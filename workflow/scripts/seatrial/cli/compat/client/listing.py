"""What `seatrial client` prints."""

from statistics import stdev

from seatrial.core.config.units import format_bytes, format_number
from seatrial.core.errors import SeatrialError
from seatrial.suites.inference.files.shapes import SHAPES
from seatrial.suites.inference.files.sources import RANDOM, local_path
from seatrial.suites.inference.providers.table import LLAMA_BACKENDS, provider_named, provider_names
from seatrial.suites.inference.runtime import Runtime
from seatrial.suites.inference.scenario import TEXT_SCENARIOS, model_named
from seatrial.suites.inference.task import Options, Task
from seatrial.suites.inference.trial import Trial
from seatrial.suites.inference.worker import Query


def title(task: Task) -> str:
    return f"{task.model.name} with {task.provider}"


def models() -> int:
    print(f"Scenarios: {', '.join(TEXT_SCENARIOS)}")
    print(f"Shapes with random weights: {', '.join(RANDOM + name for name in SHAPES)}")
    print("Any other text model may be named by its files, its folder or its Hugging Face name.")
    return 0


def devices(tasks: list[Task], runtime: Runtime) -> int:
    """List the devices of these tasks' providers, or of every provider if there is no task."""
    model = model_named(f"{RANDOM}tiny")
    tasks = tasks or [
        Task(scenario="", model=model, provider=name, options=Options(), iterations=1, warm_up=0)
        for name in provider_names()
        if name not in LLAMA_BACKENDS
    ]
    for name, task in {task.provider: task for task in tasks}.items():
        try:
            if reason := provider_named(name).lacking():
                print(reason)
                continue
            for device in runtime.ask(Query(task=task)).devices:
                print(f"{name}: {device.type} {device.index}, {device.name}")
        except SeatrialError as error:
            print(f"{name}: {error}")
    return 0


def what_if(tasks: list[Task]) -> int:
    absent = [x for task in tasks for x in map(local_path, task.sources) if x and not x.exists()]
    for task in tasks:
        reason = task.unsupported or provider_named(task.provider).lacking()
        rows = {
            "Scenario": task.scenario,
            "Model": task.model.name,
            "Provider": task.provider,
            "Config": ", ".join(f"{key}={value}" for key, value in task.options.given.items()),
            "Iterations": task.iterations,
            "WarmUp": task.warm_up,
            "Delay": f"{task.delay_s:g}",
            "Prompt files": len(task.prompts),
            "Lengths": ", ".join(f"{length}/{new}" for length, new in task.lengths),
            "Assets": len(task.assets),
            "Without effect": ", ".join(task.unused),
            "Here": f"not run. {reason}" if reason else "it would run, if it finds its device.",
        }
        print(*(f"{key}: {value}" for key, value in rows.items() if value != ""), sep="\n")
        print("Files:", *task.sources, sep="\n  ", end="\n\n")
    if absent:
        raise SeatrialError(f"There is no {absent[0]}.")
    return 0


def table(trial: Trial) -> str:
    def spread(value: float | None, each: list[float | None], factor: float = 1) -> str:
        samples = [sample * factor for sample in each if sample]
        more = f" +-{stdev(samples) / (value * factor):.0%}" if value and samples[1:] else ""
        return format_number(value * factor) + more if value else "N/A"

    rows = [("Category", "In", "Out", "First token, ms", "Tokens/s after it")]
    for category, score in trial.scores.items():
        each = [scores[category] for scores in trial.by_iteration]
        tokens_in, tokens_out = f"{score.input_tokens:,.0f}", f"{score.generated_tokens:,.0f}"
        wait = spread(score.first_token_s, [x.first_token_s for x in each], 1e3)
        rate = spread(score.token_rate, [x.token_rate for x in each])
        rows.append((category, tokens_in, tokens_out, wait, rate))
    width, reply = max(len(row[0]) for row in rows), trial.reply
    lines = [f"{a:{width}} {b:>6} {c:>5} {d:>17} {e:>19}" for a, b, c, d, e in rows]
    memory = "unknown" if reply.peak_bytes is None else format_bytes(reply.peak_bytes)
    if reply.peak_device_bytes:
        memory += f", and {format_bytes(reply.peak_device_bytes)} on the device"
    loading = f"Loaded in {format_number(reply.load_s)} s. Peak memory {memory}."
    lines.append(f"{reply.version}; precision {trial.precision}. {loading}")
    if trial.is_verified:
        lines.append("The generated tokens match the expected ones.")
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in trial.warnings), ""])
