"""Each runtime really generates, on the CPU."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from seatrial.core.errors import SeatrialError
from seatrial.suites.inference.files.cache import Cache
from seatrial.suites.inference.files.gather import gather
from seatrial.suites.inference.models import tasks_of_models
from seatrial.suites.inference.providers.table import provider_named
from seatrial.suites.inference.settings import InferenceSettings
from tests.rigs.inference import prompt_file, write
from tests.rigs.site import SEATRIAL
from tests.rigs.waiting import until

pytestmark = pytest.mark.full

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = {"user": "What is the capital of France?"}
RUNTIMES = ["PyTorch", "OrtGenAI", "NativeOpenVINO", "llama-cpp", "MLX"]


def on_cpu(provider):
    if reason := provider_named(provider).lacking():
        pytest.skip(reason)
    # Several threads would spin as they wait for each other, and for other tests.
    return ["--provider", provider, "--option", "device_type=CPU", "--option", "num_of_threads=1"]


@pytest.fixture(scope="module")
def smol(tmp_path_factory):
    """The cache, and transformers' own answer to the question."""
    cache = tmp_path_factory.mktemp("cache")
    try:
        folder = next(iter(Cache(cache).get("models", [f"hf://{SMOL}"])[0])).parent
    except SeatrialError as error:
        pytest.skip(str(error))
    tokenizer = AutoTokenizer.from_pretrained(folder)
    turns = [{"role": "user", "content": QUESTION["user"]}]
    prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    made = model.generate(**prompt, do_sample=False, max_new_tokens=20)
    yield cache, made[0, prompt["input_ids"].shape[1] :].tolist()
    shutil.rmtree(cache)


@pytest.mark.parametrize("provider", RUNTIMES)
def test_a_real_model_answers(pc, smol, provider):
    cache, expected = smol
    most = 20 if provider == "PyTorch" else 6
    file = write(pc.folder / "p.json", prompt_file(QUESTION, search={"max_length": most}))
    words = ["--option", "precision=fp32"] * (provider in ("PyTorch", "MLX"))
    words += ["--prompt-file", file, "--iterations", 1]
    pc.client("--model", SMOL, *on_cpu(provider), *words, "-d", cache, "-b", "skip_all")
    (result,) = pc.results
    assert result["Output"][0].startswith("The capital of France is Paris")
    if provider == "PyTorch":
        assert result["Output Tokens"][0] == expected


@pytest.mark.parametrize("provider", RUNTIMES)
def test_sampling_differs_from_greedy_and_each_repeat_pays_for_its_whole_prompt(pc, provider):
    searches = [{}, {"method": "top_k", "top_k": 50}, {"method": "top_p", "top_p": 0.9}]
    long = 256 if provider == "MLX" else 1024  # Its CPU build is far slower than the rest.
    words = ["--lengths", "4/2", "--lengths", f"{long}/2", "--iterations", 3]
    for number, search in enumerate(searches):
        file = prompt_file(search=search | {"max_length": 12, "stop_on_eos": False})
        words += ["--prompt-file", write(pc.folder / f"{number}.json", file)]
    pc.client("--model", pc.model, *on_cpu(provider), *words)
    (result,) = pc.results
    greedy, *sampled = (tokens for tokens in result["Output Tokens"] if len(tokens) == 12)
    assert (greedy in sampled, len(sampled)) == (False, 2)
    # The warm-up had the same prompt, so a cache would bring these down to one token's time.
    short, repeated = (
        result["category_results"][f"{length} in, 2 out"]["Time to First Token by Iteration"]
        for length in (4, long)
    )
    assert min(repeated) > 4 * min(short)


@pytest.mark.parametrize("provider", ["PyTorch", "MLX"])
def test_no_code_of_a_model_is_run(pc, provider):
    folder = shutil.copytree(pc.model, pc.folder / "model")
    (folder / "own.py").write_text(f"open({str(pc.folder / 'ran')!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    config |= {"model_type": "own", "model_file": "own.py", "auto_map": {"AutoConfig": "own.Own"}}
    write(folder / "config.json", config)
    assert "trust_remote_code" in pc.client("--model", folder, *on_cpu(provider), code=1)
    assert not (pc.folder / "ran").exists()


@pytest.mark.parametrize("victim", ["client", "worker", "server"])
def test_whichever_process_is_killed_no_server_stays(pc, victim):
    # Converted here, so that the client need not import the converter.
    pc.client("--model", pc.model, *on_cpu("llama-cpp"), "-b", "deps_only")
    (model,) = pc.folder.glob("data/converted/*/model.gguf")
    words = ["client", "--model", model, *on_cpu("llama-cpp"), "--iterations", "10000"]
    client = subprocess.Popen([*SEATRIAL, *words], stdout=subprocess.PIPE, text=True)

    def servers():
        with suppress(psutil.NoSuchProcess):  # Others come and go.
            family = psutil.Process(client.pid).children(recursive=True)
            return [x for x in family if "--port" in x.cmdline()]
        return []

    try:
        until(servers)
        (server,) = servers()
        pids = {"client": client.pid, "worker": server.ppid(), "server": server.pid}
        os.kill(pids[victim], signal.SIGKILL)
        said = client.communicate(timeout=60)[0]
    finally:
        client.kill()
    assert victim == "client" or "llama-cpp: failed" in said
    until(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)


def test_a_gguf_models_own_context_cannot_cut_an_answer_short(pc):
    folder = shutil.copytree(pc.model, pc.folder / "model")
    config = json.loads((folder / "config.json").read_text())
    write(folder / "config.json", config | {"max_position_embeddings": 256})
    pc.client("--model", folder, *on_cpu("llama-cpp"), "-b", "deps_only")
    (model,) = pc.folder.glob("data/converted/*/model.gguf")
    said = pc.client("--model", model, *on_cpu("llama-cpp"), "--lengths", "240/200", code=1)
    assert "context ended its answer" in said


def test_a_model_that_is_ambiguous_or_damaged_is_named(pc):
    folder = shutil.copytree(pc.model, pc.folder / "model")
    words = ("--model", folder, *on_cpu("llama-cpp"), "-b", "deps_only")
    for weights in folder.glob("*.safetensors"):
        weights.write_text("a pointer of git-lfs")
    assert "cannot be converted to gguf" in pc.client(*words, code=1)
    for name in ("a-F16.gguf", "a-Q4_0.gguf"):
        (folder / name).write_text(name)
    assert "several models, a-F16.gguf, a-Q4_0.gguf" in pc.client(*words, code=1)


def test_the_weights_beside_a_named_file_are_hashed_with_it(pc):
    (task,) = tasks_of_models(InferenceSettings(models=f"{pc.model}/config.json"), is_smoke=True)
    files = gather(task, Cache(pc.folder / "cache", "normal", False))
    assert {*pc.model.glob("*.safetensors")} < files.hashes.keys()
