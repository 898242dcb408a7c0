from datetime import timedelta

import pytest

from seatrial.analysis.evidence.log import log_end
from seatrial.core.attempts import Attempt, append_attempt
from tests.rigs.evidence import CASE, at, attempted

START_OF_A_PROGRAM = "# env python -P -m seatrial.suites.commands.start a b\n"


def unmarked(folder, log, count):
    """Attempts at a case whose log has no headings."""
    (folder / CASE).mkdir(parents=True)
    for hour in range(count):
        facts = {"hosts": ("a",), "spec": "", "status": "failed"}
        append_attempt(folder / CASE, Attempt(started=at(hour), **facts))
    (folder / CASE / "log.txt").write_text(log)


@pytest.mark.parametrize("apart", [timedelta(hours=1), timedelta(milliseconds=1)])
def test_each_attempt_gets_only_its_own_lines(tmp_path, apart):
    for number in range(3):
        attempted(tmp_path, CASE, at(0) + number * apart, f"attempt {number}")
    ends = [log_end(tmp_path, CASE, at(0) + number * apart).text for number in range(3)]
    assert ends == ["attempt 0", "attempt 1", "attempt 2"]


@pytest.mark.parametrize("lines", [1, 20_000, 600_000])
def test_an_attempt_that_wrote_nothing_does_not_borrow_the_last_ones_lines(tmp_path, lines):
    attempted(tmp_path, CASE, at(0), "healthy\n" * lines)
    facts = {"hosts": ("a",), "spec": "", "status": "failed"}
    append_attempt(tmp_path / CASE, Attempt(started=at(1), **facts))
    append_attempt(tmp_path / CASE, Attempt(started=at(2), finished=at(2), **facts))
    assert log_end(tmp_path, CASE, at(1)).text == ""
    assert "was not started" in log_end(tmp_path, CASE, at(2)).why_empty


def test_a_programs_attempts_are_told_apart_by_their_command_lines(tmp_path):
    unmarked(tmp_path, f"{START_OF_A_PROGRAM}# size\nfirst\n{START_OF_A_PROGRAM}second\n", 2)
    assert [log_end(tmp_path, CASE, at(x)).text for x in (0, 1)] == ["# size\nfirst", "second"]


@pytest.mark.parametrize(("count", "text"), [(1, "a line"), (2, "")])
def test_a_log_with_no_marks_is_shown_only_if_one_attempt_wrote_it(tmp_path, count, text):
    unmarked(tmp_path, "a line\n" * 20_000, count)
    assert log_end(tmp_path, CASE, at(count - 1), most_lines=1).text == text


def test_only_the_end_of_a_huge_log_is_read(tmp_path):
    attempted(tmp_path, CASE, at(0), "long ago")
    attempted(tmp_path, CASE, at(1), "start")
    with (tmp_path / CASE / "log.txt").open("r+b") as log:
        log.seek(2**36)  # a hole, which no machine could hold in memory and split
        log.write(b"\n\x1b[31mred\x1b[0m\n10%\r99%\r\n\xff\x00\x07\nlast\n")
    end = log_end(tmp_path, CASE, at(1))
    assert (end.text, end.is_cut) == ("red\n99%\n\ufffd\ufffd\nlast", True)
    assert "does not show which" in log_end(tmp_path, CASE, at(0)).why_empty


def test_a_link_out_of_the_campaign_is_not_followed(tmp_path):
    attempted(tmp_path / "results", CASE, at(0), "private")
    (log := tmp_path / "results" / CASE / "log.txt").rename(tmp_path / "private")
    log.symlink_to(tmp_path / "private")
    assert log_end(tmp_path / "results", CASE, at(0))[:2] == ("", "The log could not be read.")


def test_a_failed_rerun_with_a_long_output_gets_its_end(tmp_path):
    attempted(tmp_path, CASE, at(0), "healthy")
    attempted(tmp_path, CASE, at(1), "trouble\n" * 20_000, status="failed")
    assert log_end(tmp_path, CASE, at(1), most_lines=1).text == "trouble"
