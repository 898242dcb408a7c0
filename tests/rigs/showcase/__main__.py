import sys
from pathlib import Path

from seatrial.cli.report import report
from tests.rigs.showcase import write_showcase

report(write_showcase(Path(sys.argv[1])))
