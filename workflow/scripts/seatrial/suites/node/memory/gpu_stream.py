"""STREAM's four loops in a device's own memory, each as one of torch's kernels."""

import math
from functools import partial
from statistics import fmean

import torch

from seatrial.suites.node.load import Loader, Span
from seatrial.suites.node.work import STREAM_ARRAYS_MOVED

_SCALAR, _WARM_UPS = 3, 3
_VALUES = 2**20  # Fifteen times these are still whole numbers that fp32 holds exactly.


def measure_rates(loader: Loader, array_bytes: int, calls: int) -> None:
    """In fp32, since a GPU with few fp64 units, such as the B300, could not keep up in fp64."""
    a, b, c = (torch.empty(array_bytes // 4, device=loader.device.handle) for _ in range(3))
    _draw(a)
    loops = {
        "copy": (partial(torch.mul, a, 1), c),  # `copy_` would leave it to the copy engine.
        "scale": (partial(torch.mul, c, _SCALAR), b),
        "add": (partial(torch.add, a, b), c),
        "triad": (partial(torch.add, b, c, alpha=_SCALAR), a),
    }
    for name, (loop, out) in loops.items():
        work, poison = partial(loop, out=out), partial(out.fill_, math.nan)
        times_s = loader.time(work, poison, Span(_WARM_UPS), Span(calls))
        gb = STREAM_ARRAYS_MOVED[name] * a.nbytes / 1e9
        rate, rates = gb / fmean(times_s), (gb / time_s for time_s in times_s)
        loader.recorder.add(f"{name}_bw", rate, "GB/s", "higher", rates, size_bytes=a.nbytes)
    # Each loop reads what the one before wrote, so the last shows an error of any.
    errors = _draw(b).mul_(_SCALAR * (_SCALAR + 2)).sub_(a)
    wrong = int(torch.linalg.vector_norm(errors, 0))  # It counts without a copy of the array.
    loader.recorder.verify(not wrong, "STREAM's arrays are right", f"{wrong:,} elements differ")


def _draw(array: torch.Tensor) -> torch.Tensor:
    return array.random_(1, _VALUES, generator=torch.Generator(array.device).manual_seed(0))
