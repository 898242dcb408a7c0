"""The program that a node runs in the preflight: `python -m seatrial.cli.probe REQUEST NODE`."""

import sys
from pathlib import Path

from seatrial.core.execution.parent_watch import end_with_input
from seatrial.core.system import shared_names
from seatrial.core.system.probe import UNSEEN, Request, probe, unseen


def main(request: str, node: str) -> None:
    end_with_input()
    shared_names.refresh(request)
    if not Path(request).exists():
        print(unseen(Path(request)))
        sys.exit(UNSEEN)
    # On a line of its own, whatever a login script has printed.
    print("\n" + probe(Request.load(Path(request)), node).json_line())


if __name__ == "__main__":
    main(*sys.argv[1:])
