"""PyTorch with transformers, on a CPU, CUDA, ROCm or MPS."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from seatrial.core.errors import SeatrialError
from seatrial.core.system.devices import node_devices, open_gpus
from seatrial.core.system.gpus import gpus_on_bus
from seatrial.core.system.machine import cpu_model
from seatrial.suites.inference.providers.interface import SEED, Device, Loaded, Request, Stopwatch
from seatrial.suites.inference.task import Options, Run, Search

_TYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def devices(options: Options) -> list[Device]:
    vendor = "AMD" if torch.version.hip else "NVIDIA"
    # Where all GPUs are to be measured, one that does not open must not go unnoticed.
    wants_all = options.device_type in (None, "GPU") and options.device_id is None
    gpus, _ = node_devices() if wants_all and gpus_on_bus() else open_gpus()
    found = [
        Device(type="GPU", index=index, name=gpu.model, vendor=vendor, handle=str(gpu.handle))
        for index, gpu in enumerate(gpus)
        if gpu.is_gpu
    ]
    if torch.backends.mps.is_available():
        name = torch.backends.mps.get_name()
        found.append(Device(type="GPU", name=name, vendor="Apple", handle="mps"))
    return [*found, Device(type="CPU", name=cpu_model(), handle="cpu")]


def prepare(request: Request) -> None:
    """Transformers takes seconds to import a model's code, which must not count as load time."""
    config = transformers.AutoConfig.from_pretrained(request.model, trust_remote_code=False)
    if not transformers.MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None):
        raise SeatrialError(f"A model of the type {config.model_type} generates no text.")


@contextmanager
def load(request: Request) -> Iterator[Loaded]:
    device = torch.device(request.device.handle)
    torch.set_num_threads(request.threads)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(
        request.model,
        dtype=_TYPES.get(request.options.precision or "", "auto"),
        trust_remote_code=False,
        use_safetensors=True,
        local_files_only=True,
        output_loading_info=True,
    )
    model, loading = model
    if absent := sorted(loading["missing_keys"]):  # Transformers would fill them at random.
        raise SeatrialError(f"{request.model} lacks {len(absent):,} tensors, such as {absent[0]}.")
    model = model.to(device).eval()
    if device.type != "cpu":
        torch.accelerator.synchronize()
    # The name of this argument depends on the version of transformers.
    is_renamed = "cache" in inspect.signature(model.forward).parameters
    cache_key = "cache" if is_renamed else "past_key_values"

    @torch.inference_mode()
    def generate(prompt: Sequence[int], search: Search) -> Run:
        torch.manual_seed(SEED)
        watch, cache = Stopwatch(search), None
        tokens = torch.tensor([prompt], device=device)
        while True:
            out = model(tokens, **{cache_key: cache}, use_cache=True, logits_to_keep=1)
            cache, tokens = out[1], _next_token(out.logits[:, -1], search)
            if not watch.wants_more(int(tokens)):
                break
        if out.logits.isnan().any():
            raise SeatrialError("The model's output is not a number.")
        return watch.run()

    yield Loaded(
        generate,
        f"torch {torch.__version__}, transformers {transformers.__version__}",
        next((name for name, kind in _TYPES.items() if kind == model.dtype), str(model.dtype)),
        torch.cuda.max_memory_allocated if device.type == "cuda" else None,
    )


def _next_token(logits: Any, search: Search) -> Any:
    if search.method == "greedy":
        return logits.argmax(-1, keepdim=True)
    unused: Any = None
    scores = logits.float() / search.temperature
    scores = transformers.TopKLogitsWarper(search.top_k)(unused, scores) if search.top_k else scores
    scores = transformers.TopPLogitsWarper(search.top_p)(unused, scores)
    return torch.multinomial(scores.softmax(-1), 1)
