import sys
from collections.abc import Iterator
from contextlib import contextmanager


class SetupError(Exception):
    """A mistake or a lack that the user can mend."""


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        yield
    except (SetupError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
