"""llama.cpp, through a `llama-server` of its own on this machine's loopback."""

import http.client
import json
import os
import re
import secrets
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from seatrial.core.errors import SeatrialError
from seatrial.core.execution.process import end_with_parent
from seatrial.core.system.machine import cpu_model
from seatrial.suites.inference.providers.interface import SEED, Device, Loaded, Request
from seatrial.suites.inference.task import Options, Run, Search

_SERVER = "llama-server"
_PREFIXES = {"cuda": "CUDA", "metal": "MTL|Metal", "vulkan": "Vulkan", "rocm": "ROCm"}
_FIXED_FLAGS = (
    *("--offline", "--no-webui", "--no-warmup", "--parallel", "1", "--log-verbosity", "1"),
    *("--no-cache-prompt", "--cache-ram", "0"),
    # It would quietly leave layers on the CPU, and so hide a GPU that lacks memory.
    *("--fit", "off"),
)
# The default parser rejects an answer that is not UTF-8, which random prompts can produce.
_NO_PARSER = json.dumps({"parsers": [{"type": "epsilon"}], "rules": {}, "root": 0})


def _environment(**more: str) -> dict[str, str]:
    """Without the LLAMA_ variables, which would act as flags."""
    return {k: v for k, v in os.environ.items() if not k.startswith("LLAMA_")} | more


def _output_of(flag: str) -> str:
    done = subprocess.run(
        [_SERVER, flag], env=_environment(), capture_output=True, errors="replace"
    )
    if done.returncode:
        raise SeatrialError(f"{_SERVER} {flag} failed: {done.stderr.strip()[-300:]}")
    return done.stdout + done.stderr


def devices(options: Options) -> list[Device]:
    return listed_devices(_output_of("--list-devices"), options.backend)


def listed_devices(text: str, backend: str | None) -> list[Device]:
    """The default backend is the first one listed, because two may offer the same GPU."""
    wanted = "|".join(_PREFIXES.values())
    if backend:
        wanted = _PREFIXES.get(backend.lower(), re.escape(backend))
    lines = re.findall(rf"^\s+(({wanted})\d*): (.*) \(\d+ MiB", text, re.MULTILINE)
    own = [(handle, name) for handle, prefix, name in lines if prefix == lines[0][1]]
    found = [Device(type="GPU", index=n, name=x[1], handle=x[0]) for n, x in enumerate(own)]
    return [*found, Device(type="CPU", name=cpu_model(), handle="none")]


def flags(request: Request) -> list[str]:
    options, threads = request.options, str(request.threads)
    argv = ["--model", str(request.model), "--device", request.device.handle, *_FIXED_FLAGS]
    argv += ["--ctx-size", str(request.context_tokens + 1)]
    if request.device.type == "GPU":
        argv += ["--gpu-layers", str(999 if options.gpu_layers is None else options.gpu_layers)]
    if options.no_mmap:
        argv += ["--no-mmap"]
    if options.fa is not None:
        argv += ["--flash-attn", "on" if options.fa else "off"]
    return [*argv, "--threads", threads, "--threads-batch", threads]


@contextmanager
def load(request: Request) -> Iterator[Loaded]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, key = free.getsockname()[1], secrets.token_hex()
    headers = {"Authorization": f"Bearer {key}"}

    def ask(path: str, body: object = None) -> tuple[int, Any]:
        content = json.dumps(body) if body else None
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST" if body else "GET", path, content, headers)
            answer = connection.getresponse()
            return answer.status, json.loads(answer.read().decode(errors="replace"))

    def generate(prompt: Sequence[int], search: Search) -> Run:
        try:
            status, answer = ask("/completion", _completion(prompt, search))
        except ConnectionError:
            raise SeatrialError(f"{_SERVER} ended with status {server.wait()}.") from None
        if status != http.client.OK:
            raise SeatrialError(f"{_SERVER} says: {answer['error']['message']}")
        return _run(answer, len(prompt), search)

    command = [_SERVER, *flags(request), "--host", "127.0.0.1", "--port", str(port)]
    environment = _environment(LLAMA_API_KEY=key)
    with subprocess.Popen(command, env=environment, preexec_fn=end_with_parent()) as server:
        try:
            while server.poll() is None:
                with suppress(ConnectionError):
                    if (answer := ask("/props"))[0] == http.client.OK:
                        break
                time.sleep(0.005)
            else:
                raise SeatrialError(f"{_SERVER} did not load the model (status {server.poll()}).")
            yield Loaded(generate, f"llama.cpp {answer[1]['build_info']}", pid=server.pid)
        finally:
            server.kill()


def _completion(prompt: Sequence[int], search: Search) -> dict[str, Any]:
    body = {"prompt": prompt, "n_predict": search.new_tokens, "ignore_eos": not search.stop_tokens}
    body |= {"cache_prompt": False, "return_tokens": True, "seed": SEED}
    body["response_fields"] = ["tokens", "timings", "stop_type"]
    body["chat_parser"] = _NO_PARSER
    if search.method == "greedy":
        return body | {"samplers": ["top_k"], "top_k": 1}
    sampling = {"temperature": search.temperature, "top_k": search.top_k, "top_p": search.top_p}
    return body | sampling | {"samplers": list(sampling)}


def _run(answer: dict[str, Any], prompt_tokens: int, search: Search) -> Run:
    """Timed by the server, which excludes HTTP. Its `prompt_ms` ends at the first token."""
    timings, tokens = answer["timings"], answer["tokens"]
    if (timings["prompt_n"], timings["predicted_n"]) != (prompt_tokens, len(tokens)):
        raise SeatrialError(
            f"{_SERVER} timed {timings['prompt_n']} of the prompt's {prompt_tokens} tokens, and "
            f"{timings['predicted_n']} of the answer's {len(tokens)}."
        )
    if len(tokens) < search.new_tokens and answer["stop_type"] != "eos":
        raise SeatrialError(
            f"the model's context ended its answer at {len(tokens)} of {search.new_tokens} tokens."
        )
    first_s = timings["prompt_ms"] / 1e3
    last_s = first_s + timings["predicted_ms"] / 1e3
    return Run(tokens=tokens, first_token_s=first_s, last_token_s=last_s)
