"""`seatrial suspects`: list the cases that a run has to measure again, for its rule `confirm`."""

from pathlib import Path

from seatrial.analysis.campaign import load_results
from seatrial.analysis.confirmation import suspected
from seatrial.cli.main import parser_for
from seatrial.core.config.units import counted
from seatrial.core.confirmation import SUSPECTED
from seatrial.core.files import write_whole


def main(words: list[str]) -> None:
    parser = parser_for("suspects")
    parser.add_argument("folder", type=Path, metavar="DIR", help="results/<campaign>")
    folder = parser.parse_args(words).folder
    found = suspected(load_results(folder, first_readings=True))
    write_whole(folder / SUSPECTED, found.text(), durable=False)
    for case, why in found.cases.items():
        print(f"To measure again: {case}: {why}")
    if found.over_budget:
        cases = counted(len(found.over_budget), "more case")
        print(f"`confirm` leaves no time to measure {cases} again.")
