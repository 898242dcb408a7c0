"""The command's flags, files and output, on this machine."""

import json
import re
import subprocess
import sys

import pytest

from seatrial.cli import check
from seatrial.cli.main import main
from seatrial.core.check import output, reading
from seatrial.core.check.findings import judge
from seatrial.core.check.options import Options, valid_limits
from seatrial.core.check.site_file import read_options
from seatrial.core.check.table import listing
from tests.core.check.states import healthy
from tests.rigs import needs
from tests.rigs.site import CHECKOUT

PAGE = (CHECKOUT / "docs/check.md").read_text()


@pytest.fixture
def run(monkeypatch, capsys):
    """On a healthy node, whatever this machine is."""
    monkeypatch.setattr(check, "read_state", lambda _: healthy())
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*words):
        return main(["check", *map(str, words)]), "".join(capsys.readouterr())

    return run


def test_the_manual_has_the_table_of_the_code():
    rows = re.search(r"^\| Check \| Reads.*?\n\n", PAGE, re.DOTALL | re.MULTILINE)[0].split("\n")
    cells = [tuple(x.strip(" `") for x in row.split("|")[1:-1]) for row in rows if "| " in row]
    assert cells == listing()


def test_the_manuals_file_is_valid(tmp_path):
    (path := tmp_path / "site.yaml").write_text(re.search(r"gpus: 8\n[^`]*", PAGE)[0])
    options = read_options(path)
    assert (options.gpus, len(options.rails), options.limit("port-errors.rise")) == (8, 8, 10)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--no-such-flag"], "unrecognized"),
        (["--json", "--prometheus"], "not allowed"),
        (["--gpus", "-1"], "negative"),
        (["--skip", "mig,xids"], "the nearest is 'xid'"),
        (["--limit", "port-errors"], "like port-errors=500"),
        (["--limit", "mig=1"], "has no limit"),
        (["--limit", "hang=0"], "above 0"),
        (["--mount", "scratch"], "absolute"),
        (["--rails", "mlx5_[3-"], "not a rail"),
        (["--config", "/no/such/file"], "No such file"),
    ],
)
def test_a_wrong_flag_is_unknown_and_never_a_fault(run, words, message):
    code, text = run(*words)
    assert (code, message in text, "Traceback" in text) == (3, True, False)


@pytest.mark.parametrize("value", ["1,000", "10.000", "-1", "nan", "1e999", "5 TB", True, [], ""])
def test_a_limit_that_is_no_plain_number_is_refused(value):
    with pytest.raises(ValueError, match="write a number of GB"):
        valid_limits({"free-space": value})


def test_flags_add_to_the_file_and_overrule_it(run, tmp_path):
    text = "\ufeffGPUs: 8\r\nskip: MIG, acs\r\nlimits: {Free_Space: 5 GB, gpu-heat: 80}\r\n"
    (path := tmp_path / "site.yaml").write_bytes(text.encode())
    assert run("--config", path)[0] == 2
    code, text = run("--config", path, "--gpus=4", "--skip=xid", "--limit=gpu-heat=90", "--json")
    options = json.loads(text)["options"]
    assert (code, options["skip"]) == (0, ["mig", "acs", "xid"])
    assert options["limits"] == {"free-space": 5, "gpu-heat": 90}


def test_a_file_that_is_not_a_state_is_left_alone_and_hides_no_fault(run, tmp_path):
    (path := tmp_path / "notes.json").write_text('{"mine": 1}')
    (link := tmp_path / "link").symlink_to(tmp_path / "nowhere")
    for given in (path, link, tmp_path):
        code, text = run("--state", given)
        assert (code, "is not a state file" in text) == (3, True)
    assert run("--state", path, "--gpus", 8)[0] == 2
    assert (path.read_text(), link.is_symlink(), link.exists()) == ('{"mine": 1}', True, False)


def odd_state():
    state = healthy()
    for gpu in state["gpus"]:
        gpu |= {"serial": "a\"b\\c\nd|'" * 40, "pending": "row remapping"}
    state["gpus"][0]["temperatures"] = {"junction": [101, 100], "mem": [101, 100]}
    return state, judge(state, Options())


def test_the_summary_is_one_short_line_that_a_shell_and_nagios_leave_alone():
    line = output.summary(*odd_state())
    assert len(line) <= 200
    assert re.fullmatch(r"CRITICAL: gpu0 [^'\"|\n]* Remedy: reset\. \(and 5 more\)", line)


def test_prometheus_gets_escaped_labels_and_each_series_once():
    lines = output.as_prometheus(*odd_state(), Options()).split("\n")
    samples = [x.rpartition(" ") for x in lines if not x.startswith("#")]
    label = r'\w+="(?:[^"\\]|\\["\\n])*"'
    assert all(re.fullmatch(rf"\w+(\{{{label}(,{label})*\}})?", name) for name, _, _ in samples)
    assert len({name for name, _, _ in samples}) == len(samples)
    assert [count for name, _, count in samples if "gpu-heat" in name] == ["2"]


def test_this_machine_is_read_without_any_heavy_module():
    heavy = "{'pydantic', 'numpy', 'psutil', 'yaml', 'pynvml', 'ClusterShell'}"
    code = "import sys; from seatrial.cli.main import main; main(['check', '--json'])\n"
    code += f"sys.exit(sorted({heavy} & set(sys.modules)) or None)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    report = json.loads(done.stdout)
    assert (report["state"]["hung"], report["state"]["failed"]) == ([], [])
    assert "/" in [x["part"] for x in report["state"]["mounts"]]


def test_a_crash_in_the_driver_loses_no_other_part(monkeypatch):
    crash = "import sys, os; 'true' in sys.argv[1] and os.kill(os.getpid(), 9); "
    monkeypatch.setattr(reading, "_START", crash + reading._START)
    state = reading.read_state(Options())
    assert state["mounts"]
    assert "crashed" in judge(state, Options()).cannot_tell[0]


def test_a_reader_that_says_nothing_is_a_fault(monkeypatch):
    monkeypatch.setattr(reading, "_START", "import time; time.sleep(60)")
    state = reading.read_state(options := Options(limits={"hang": 0.1}))
    assert [(x.check, x.is_fault) for x in judge(state, options).findings] == [("hang", True)]


@pytest.mark.full
@pytest.mark.parametrize("code", range(4))
def test_the_recipe_for_nhc_fails_only_on_a_fault_and_gives_the_reason(tmp_path, code):
    (program := tmp_path / "seatrial").write_text(f"#!/bin/sh\necho one; echo two; exit {code}\n")
    program.chmod(0o755)
    recipe = re.search(r"## Under NHC.*?```sh\n(.*?)```", PAGE, re.DOTALL)[1]
    script = re.sub(r"/opt\S*/seatrial ", f"{program} ", recipe)
    script += 'die() { echo "$*"; }; check_seatrial'
    done = subprocess.run([needs.program("bash"), "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == ((1, "1 seatrial: one\n") if code == 2 else (0, ""))
