"""Errors that a user can act on. They are shown without a traceback."""

import errno

_ADVICE = {
    errno.ENOSPC: "The disk is full: free some space and run again.",
    errno.EDQUOT: "The disk quota is used up: free some space and run again.",
    errno.EACCES: "Check the permissions, or choose another folder.",
    errno.EROFS: "Choose a folder that can be written.",
}


class SeatrialError(Exception):
    """Says what is wrong, where, and what to do next."""


def explain(error: SeatrialError | OSError) -> str:
    """The sentence to show for an error that is not a bug of ours."""
    if not isinstance(error, OSError) or error.errno is None:
        return str(error)
    where = f"{error.filename}: " if error.filename else ""
    return f"{where}{error.strerror}. {_ADVICE.get(error.errno, '')}".strip()
