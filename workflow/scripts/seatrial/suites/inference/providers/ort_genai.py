"""onnxruntime-genai, on a CPU, CUDA or DirectML: whichever its build has."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import onnxruntime_genai as og

from seatrial.core.errors import SeatrialError
from seatrial.core.system.gpu_access import listed
from seatrial.core.system.gpus import gpus
from seatrial.core.system.machine import cpu_model
from seatrial.suites.inference.providers.interface import SEED, Device, Loaded, Request, Stopwatch
from seatrial.suites.inference.task import Options, Run, Search


def devices(options: Options) -> list[Device]:
    found = [
        Device(type="GPU", index=index, name=name, vendor=vendor, handle=handle)
        for index, (name, vendor, handle) in enumerate(_gpus())
    ]
    return [*found, Device(type="CPU", name=cpu_model(), handle="cpu")]


def _gpus() -> Iterator[tuple[str, str, str]]:
    if og.is_cuda_available():
        named = [(gpu["model"], "NVIDIA", "cuda") for gpu in gpus() if "uuid" in gpu]
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        yield from named if visible is None else named[: len(listed(visible, len(named)))]
    elif og.is_dml_available():
        import onnxruntime

        for x in onnxruntime.get_ep_devices():
            if x.ep_name == "DmlExecutionProvider":
                name = x.device.metadata.get("Description", "")
                yield name, x.device.vendor, f"dml {x.ep_options['device_id']}"


@contextmanager
def load(request: Request) -> Iterator[Loaded]:
    og.disable_telemetry_events()
    model_config = json.loads((request.model / "genai_config.json").read_bytes())
    if "_library" in json.dumps(model_config).lower():
        raise SeatrialError(f"{request.model} asks to load a library. Seatrial runs no model code.")
    kind, _, number = request.device.handle.partition(" ")
    config = og.Config(str(request.model))
    config.clear_providers()
    if kind == "cuda":
        og.set_current_gpu_device_id(request.device.index)
    if kind != "cpu":
        config.append_provider(kind)
        key = "device_index" if kind == "dml" else "device_id"
        config.set_provider_option(kind, key, number or str(request.device.index))
    # The stopwatch decides where an answer ends. The runtime must have an end token, so it gets
    # the last one, which is rarely of use, and `min_length` keeps it from choosing that.
    size = model_config["model"]["vocab_size"]
    decoder = {"session_options": {"intra_op_num_threads": request.threads}}
    config.overlay(json.dumps({"model": {"decoder": decoder, "eos_token_id": size - 1}}))
    model = og.Model(config)
    if model.device_type.lower().replace("directml", "dml") != kind:
        raise SeatrialError(f"The model was loaded on {model.device_type}, and not on {kind}.")

    def generate(prompt: Sequence[int], search: Search) -> Run:
        settings = og.GeneratorParams(model)
        settings.set_search_options(
            max_length=len(prompt) + search.new_tokens,
            min_length=len(prompt) + search.new_tokens,
            num_beams=1,
            repetition_penalty=1,
            do_sample=search.method != "greedy",
            temperature=search.temperature,
            top_k=search.top_k or size,
            top_p=search.top_p,
            random_seed=SEED,
        )
        generator, watch = og.Generator(model, settings), Stopwatch(search)
        generator.append_tokens(list(prompt))
        while True:
            generator.generate_next_token()
            if not watch.wants_more(int(generator.get_next_tokens()[0])):
                return watch.run()

    yield Loaded(generate, f"onnxruntime-genai {og.__version__}")
