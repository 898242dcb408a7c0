"""The C functions of the MPI library that mpi4py has loaded."""

import ctypes
from functools import cache
from typing import Any

from mpi4py import MPI


@cache
def function(name: str) -> Any:
    """Found as the linker finds it for mpi4py: a preloaded profiler's first, then the library's.

    Opening the library by its name could load a second MPI.
    """
    found = (getattr(ctypes.CDLL(scope), name, None) for scope in (None, MPI.__file__))
    return next(filter(None, found), None)
