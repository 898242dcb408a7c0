"""`seatrial run` as its user sees it, in a file and on a real terminal."""

import re
import shlex

import pytest

from seatrial.cli import retest, run
from tests.rigs import campaigns, needs
from tests.rigs.site import NODE, SEATRIAL, Site
from tests.rigs.waiting import until

GATED = ["sh", "-c", "while [ -e gate ]; do sleep 0.1; done; echo 1"]
CASE = f"node/command-own-{NODE}"


def campaign(at_least):
    accept = [{"metric": "rate", "at_least": at_least}]
    return {
        "scale": "full",
        "confirm": "off",
        "accept": accept,
        "node": campaigns.commands(own=GATED),
    }


def strictly(site, *words):
    process = site.start(*SEATRIAL, "run", "--strict", *words)
    output, _ = process.communicate(timeout=site.limit_s)
    return process.returncode, output


@pytest.fixture(scope="module")
def on_a_terminal(tmp_path_factory):
    """A run that is resized, stopped and continued. Gives its site, and the pane at each stage."""
    site, panes = Site(tmp_path_factory.mktemp("terminal")), {}
    site.write(campaign("2 MB/s"))
    site.environment |= {"PS1": "$ ", "LC_ALL": "C.UTF-8"}
    (gate := site.folder / "gate").touch()
    own = [needs.program("tmux"), "-S", "socket", "-f", "/dev/null"]

    def tmux(*words):
        return site.run(*own, *words)

    def see(stage, pattern):
        def capture():
            panes[stage] = tmux("capture-pane", "-p", "-J", "-S", "-")
            return re.search(pattern, panes[stage])

        until(capture, limit_s=200)

    tmux("new-session", "-d", "-x", "100", "-y", "40", "bash --norc")
    try:
        # tmux makes room for rewrapped lines by scrolling, so they must not be at the very top.
        tmux("send-keys", f"seq 20; {shlex.join(SEATRIAL)} run --strict", "Enter")
        see("running", rf"\d s  {CASE}")
        tmux("resize-window", "-x", "16", "-y", "40")
        see("narrow", r"Time left: at …\s+\d+ s  no…")
        tmux("resize-window", "-x", "100", "-y", "40", ";", "send-keys", "C-z")
        see("stopped", "Stopped")
        tmux("send-keys", 'fg; echo "code $?"', "Enter")
        see("continued", rf"\d s  {CASE}")
        gate.unlink()
        see("ended", r"code \d+")
    finally:
        gate.unlink(missing_ok=True)
        tmux("kill-server")
    return site, panes


@pytest.mark.full
def test_a_terminal_shows_the_progress_once_and_then_only_the_verdict(on_a_terminal):
    _, panes = on_a_terminal
    assert "1 of 2 done, 1 running, 0 failed  [##########..........]" in panes["running"]
    assert "Time left: at least 5 s, not counting commands of unknown" in panes["running"]
    shown = {stage: pane.count("1 of 2 done") for stage, pane in panes.items()}
    assert shown == {"running": 1, "narrow": 1, "stopped": 0, "continued": 1, "ended": 0}
    assert re.search(r"(?s)2 done, .*Verdict: reject.*The report is .*code 1", panes["ended"])
    assert "rule " not in panes["ended"]


@pytest.mark.full
def test_a_run_with_nothing_to_do_gives_the_verdict_of_the_campaign_as_it_is_now(on_a_terminal):
    site, _ = on_a_terminal
    before = site.stored(), (site.results / "report.html").stat().st_mtime_ns
    code, output = strictly(site, "--verbose")
    assert (code, "Nothing to be done" in output, "Verdict: reject" in output) == (1, True, True)
    assert (site.stored(), (site.results / "report.html").stat().st_mtime_ns) == before
    # With this target, no job would bring the stored criteria up to date.
    site.write(campaign("1 MB/s"))
    code, output = strictly(site, "--", f"results/default/{CASE}/result.json")
    assert (code, "no case to run" in output, "Verdict: accept" in output) == (0, True, True)


@pytest.mark.full
def test_snakemakes_own_error_reaches_the_user(site):
    site.write(campaign("1 MB/s"))
    code, output = strictly(site, "--", "nothing")
    assert (code, "No rule to produce nothing" in output) == (3, True)
    assert output.count("\n") < 5


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "--strict"], "There is no campaign.yaml"),
        (["run", "--str", "--mistyped"], "unrecognized arguments"),
        (["retest", "x", NODE, "--reason=y", "--strict", "--", "--mistyped"], "Snakemake says: "),
    ],
)
def test_under_strict_no_mistake_passes_for_a_verdict(site, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(site.folder)
    with pytest.raises(SystemExit) as ending:
        {"run": run, "retest": retest}[words[0]].main(words[1:])
    said = capsys.readouterr().err
    assert (ending.value.code, cause in said, said.count("\n") < 6) == (3, True, True)
