"""Our token rate beside llama-bench's and a bare transformers loop's, on the CPU."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.steps import SEATRIAL, Bench, output
from benchmarks.table import Row, Target, in_turns
from seatrial.suites.inference.providers.table import provider_named
from seatrial.suites.inference.runtime import threads_for
from seatrial.suites.inference.task import Options

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_PROMPT, _ANSWER, _ITERATIONS = 32, 65, 3
_THREADS = threads_for(Options())
_BARE = f"""
import sys, time, torch, transformers
torch.set_num_threads({_THREADS})
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
times = []
with torch.inference_mode():
    for _ in range(1 + {_ITERATIONS}):
        out = model(torch.arange(300, 300 + {_PROMPT})[None])
        start = time.perf_counter()
        for _ in range({_ANSWER - 1}):
            out = model(out.logits[:, -1:].argmax(-1), None, None, out[1])
        times.append(time.perf_counter() - start)
print({_ITERATIONS * (_ANSWER - 1)} / sum(times[1:]))
"""


def _ours(folder: Path, provider: str, precision: str) -> float:
    output(
        *(*SEATRIAL, "client", "--model", _MODEL, "--provider", provider),
        *("--option", "device_type=CPU", "--option", f"precision={precision}"),
        *("--lengths", f"{_PROMPT}/{_ANSWER}", "--iterations", _ITERATIONS),
        *("-d", folder, "-o", folder),
    )
    result = json.loads((folder / "results.json").read_text().splitlines()[-1])
    return float(result["overall_results"]["Geomean 2nd+ Token Generation Rate"])


def _llama_bench(folder: Path) -> float:
    """The same tokens after the same prompt. It chooses them at random, and samples none."""
    (model,) = folder.glob("converted/*/model.gguf")
    words = ("-p", 0, "-n", _ANSWER - 1, "-d", _PROMPT, "-r", _ITERATIONS, "-t", _THREADS)
    (result,) = json.loads(
        output("llama-bench", "-m", model, *words, "-dev", "none", "-fa", 1, "-o", "json")
    )
    return float((_ANSWER - 1) * 1e9 / result["avg_ns"])


def _bare_loop(folder: Path) -> float:
    (model,) = folder.glob("models/*")
    return float(output(sys.executable, "-c", _BARE, model))


def rows(bench: Bench) -> Iterator[Row]:
    for provider, precision, name, peer in (
        ("llama-cpp", "fp16", "llama-bench", _llama_bench),
        ("PyTorch", "fp32", "a transformers loop", _bare_loop),
    ):
        if reason := provider_named(provider).lacking():
            print(f"Not run: {reason}", file=sys.stderr)
            continue
        ours = partial(_ours, bench.scratch, provider, precision)
        pairs = in_turns(ours, partial(peer, bench.scratch), 3 * bench.rounds)
        work = f"Inference with {provider} in {precision}, on the CPU"
        yield Row(work, name, "tokens/s", Target.within(0.05), pairs)
