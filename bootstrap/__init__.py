"""What `make setup` and `make bundle` run. It needs only Python's standard library and pip."""

import sys

# A cluster's python3 may be as old as 3.6, which cannot parse the other modules.
if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit(
        f"error: Seatrial needs Python 3.11 or later, and {sys.executable} is "
        f"{sys.version.split()[0]}. Use another, such as python3.11; for make, PYTHON=python3.11."
    )
