"""The whole loop: measure, suspect, confirm, judge, repair and retest."""

import re
import shlex

import pytest

from tests.rigs import campaigns, clusters
from tests.rigs.campaigns import measure_pending, output_of
from tests.rigs.fleets import replan
from tests.rigs.site import NODE, SEATRIAL

# It is slow while a file has its node's name, and once if that name ends in ".once".
PROGRAM = 'n=$(hostname); if [ -e "$0/$n" ] || rm "$0/$n.once"; then echo 60; else echo 100; fi'


def campaign_of(site, **more):
    run = ["sh", "-c", PROGRAM, str(site.folder)]
    return {"scale": "full", "node": campaigns.commands(own=run), **more}


@pytest.mark.full
def test_of_five_slurm_nodes_the_slow_one_is_drained_repaired_and_accepted(site):
    (always := site.folder / "node2").touch()
    (site.folder / "node4.once").touch()
    accept = [{"against": "fleet", "within": "10%"}]
    site.write(campaign_of(site, cluster={"slurm": {}}, accept=accept))
    with clusters.slurm(site, nodes=5):
        flags = ["--", *site.snakemake_flags]
        said = site.run(*SEATRIAL, "run", *flags)
        assert "Verdict: reject" in said
        # The later readings of each suspect share a job.
        assert sorted(re.findall(r"\] Done: (\S+),", said)) == sorted(site.stored())
        assert "Measured again, and found healthy: node4" in said
        lists = [(site.results / name).read_text() for name in ("drain.txt", "suspects.txt")]
        assert lists == ["node2\n", "node2\n"]
        assert "drain" not in site.run("sinfo")

        offered = (line.partition(": ")[2] for line in said.splitlines() if line.startswith("To "))
        commands = {words[1]: words for words in map(shlex.split, offered)}
        site.run(*commands["update"])
        retest = [*SEATRIAL, *commands["retest"][1:-1], "Fan replaced", *flags]
        refusal, before = site.run(*retest, fails=True), site.stored()
        assert not (site.results / "faults.jsonl").exists()

        always.unlink()
        site.run(*shlex.split(next(x for x in refusal.splitlines() if "State=RESUME" in x)))
        said = site.run(*retest[: -len(flags)], "--strict", *flags)
    assert "Verdict: accept" in said
    changed = {name for name, stored in site.stored().items() if before.get(name) != stored}
    assert changed == {"inventory/node2", "node/command-own-node2"}
    story = (site.results / "report.md").read_text()
    assert "Retested node2. Reason: Fan replaced" in story
    assert "(readings: 60 MB/s, 60 MB/s, 60 MB/s) | Fan replaced | rate is 100 MB/s" in story
    assert "60 MB/s, 100 MB/s, 100 MB/s | healthy" in story
    repairs = (site.results / "report.html").read_text().partition('id="history"')[2]
    assert all(x in repairs for x in ("Fan replaced", ">reject<", "is 60 MB/s", ">resolved<"))


@pytest.mark.full
def test_a_retest_clears_a_wrong_result_but_not_a_node_that_is_still_slow(site):
    campaign = campaign_of(site, accept=[{"metric": "rate", "at_least": "90 MB/s"}], confirm="off")
    run = campaign["node"]["commands"][0]
    run |= {"fail_on": "BAD", "run": ["sh", "-c", f'cat "$0/says"; {PROGRAM}', str(site.folder)]}
    (site.folder / NODE).touch()
    (says := site.folder / "says").write_text("BAD\n")
    assert measure_pending(site, campaign)
    says.write_text("")
    assert not measure_pending(site, campaign)
    assert "A wrong result" in output_of(site, "verdict", code=1)
    said = site.run(*SEATRIAL, "retest", "campaign.yaml", NODE, "--reason", "x")
    assert ("Verdict: reject" in said, "A wrong result" in said) == (True, False)
    assert "Remedy: Replace" in said


@pytest.mark.full
def test_a_retest_replaces_results_that_the_stored_plan_lacks(site):
    """As it lacks a node's, while that node is excluded."""
    campaign = campaign_of(site, accept=[{"metric": "rate", "at_least": "90 MB/s"}], confirm="off")
    (slow := site.folder / NODE).touch()
    measure_pending(site, campaign)
    replan(site.results, cases=[])
    slow.unlink()
    assert "Verdict: accept" in site.run(
        *SEATRIAL, "retest", "campaign.yaml", NODE, "--reason", "x"
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([f"{NODE}x", "--reason", "x"], f"the nearest is {NODE}"),
        ([NODE, "--reason", " "], "Give the reason"),
        ([NODE, "--reason", "x", "--", "-np"], "cannot be a dry run"),
        ([NODE, "--reason", "x"], "no campaign has run there"),
    ],
)
def test_a_retest_that_cannot_be_changes_nothing(site, words, cause):
    site.write(campaign_of(site))
    assert cause in output_of(site, "retest", "campaign.yaml", *words, code=1)
    assert not site.results.exists()
