"""A workstation with a scenario file, a provider from another package, and an HTTPS server."""

import http.server
import json
import ssl
import threading
from contextlib import contextmanager

import trustme

from seatrial.cli.main import main

# It answers with the prompt's own tokens, on two GPUs that do not exist.
ECHO = """
import os, signal, time
from contextlib import contextmanager
from seatrial.suites.inference.providers.interface import Device, Loaded, Stopwatch
from seatrial.suites.inference.providers.table import Provider

PROVIDER = Provider("Echo", "echo_provider", options=("pace_s", "crash", "slow_on", "gives"))

def devices(options):
    return [Device(type="GPU", index=x, name="made-up GPU", vendor="Acme") for x in range(2)]

@contextmanager
def load(request):
    own = request.options.model_extra
    pace_s = float(own.get("pace_s", 0))
    pace_s *= 3 if own.get("slow_on") == f"{os.uname().nodename} {request.device.part}" else 1

    def generate(prompt, search):
        if own.get("crash"):
            os.kill(os.getpid(), signal.SIGSEGV)
        watch = Stopwatch(search)
        time.sleep(4 * pace_s)
        for token in (list(prompt) * search.new_tokens)[: own.get("gives")]:
            if not watch.wants_more(token):
                break
            time.sleep(pace_s)
        return watch.run()

    yield Loaded(generate, f"echo, telemetry off: {os.environ['ORT_DISABLE_TELEMETRY']}")
"""


def install_echo(folder):
    (about := folder / "echo_provider-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: echo-provider\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[seatrial.providers]\nEcho = echo_provider:PROVIDER\n")
    (folder / "echo_provider.py").write_text(ECHO)
    return folder


def prompt_file(*prompts, search=None, model=None, **more):
    config = {"search": {"method": "greedy", "max_length": 4} | (search or {}), "model": model}
    return {"model_config": config, "prompts": list(prompts or ["hello there"])} | more


def write(path, content):
    path.write_text(json.dumps(content))
    return str(path)


class Workstation:
    def __init__(self, folder, model, capfd):
        self.folder, self.model, self._capfd = folder, model, capfd

    def scenario(self, config=None, system=None, **changes):
        entry = {
            "Name": "Llama3",
            "Models": [{"ModelName": "small", "FilePath": f"file://{self.model}"}],
            "InputFilePath": [write(self.folder / "hello.json", prompt_file())],
            "Iterations": 2,
            "Delay": 0,
            "ExecutionProviders": [{"Name": "Echo", "Config": config or {}}],
        }
        content = {"SystemConfig": system or {"TempPath": ""}, "Scenarios": [entry | changes]}
        return write(self.folder / "scenario.json", content)

    def client(self, *words, code=0):
        found = main(["client", *map(str, words)])
        said = "".join(self._capfd.readouterr())
        assert found == code, said
        return said

    @property
    def results(self):
        return [json.loads(x) for x in (self.folder / "Logs/results.json").read_text().splitlines()]

    def cached(self):
        return sorted(x.name for x in (self.folder / "data").rglob("*") if x.is_file())


@contextmanager
def https(folder, authority_file):
    """Serves a folder. It breaks off a file whose name holds `cut`."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=folder)

        def copyfile(self, source, output):
            output.write(source.read(10 if "cut" in self.path else -1))

        def log_message(self, *arguments):
            pass

        def log_request(self, *arguments):
            server.asked.append(self.path.lstrip("/"))

    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(authority_file)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.asked, server.folder = [], folder
        server.url = f"https://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
