"""Queries to NVIDIA's driver. Any of them may be unsupported, or forbidden to this user."""

from contextlib import suppress
from functools import cache
from typing import Any

import pynvml


@cache
def handle(bus_id: str) -> Any:
    """None for another vendor's GPU, or without the driver."""
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetHandleByPciBusId(bus_id)
    return None


def ask(gpu: Any, query: str, *arguments: Any, per: float | None = None) -> Any:
    """The result of `nvmlDeviceGet<query>`, divided by `per`. None if the query fails."""
    with suppress(pynvml.NVMLError):
        answer = getattr(pynvml, f"nvmlDeviceGet{query}")(gpu, *arguments)
        return answer / per if per else answer
    return None
