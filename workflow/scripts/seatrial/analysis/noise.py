"""How far apart two figures must be before chance will not do as the cause. Pure arithmetic."""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
_FALSE_ALARMS = 0.005  # in a whole healthy campaign, were its noise normal
_MAD_TO_SIGMA = 1.4826


def spread(deviations: Values) -> float:
    """The standard deviation that their median size implies, which outliers do not inflate."""
    few = len(deviations) / max(len(deviations) - 1.5, 1)  # They lie closer to their own median.
    return few * _MAD_TO_SIGMA * float(np.median(np.abs(deviations)))


def sigmas(comparisons: int) -> float:
    """The more values there are, the farther out the worst healthy one lies."""
    return -NormalDist().inv_cdf(_FALSE_ALARMS / max(comparisons, 1))
