"""Questions to NVIDIA's driver, any of which a GPU or a user's rights may leave unanswered."""

from contextlib import suppress
from functools import cache
from typing import Any

import pynvml


@cache
def handle(bus_id: str) -> Any:
    """None for another maker's GPU, or without the driver."""
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetHandleByPciBusId(bus_id)
    return None


def ask(gpu: Any, question: str, *arguments: Any, per: float | None = None) -> Any:
    """`nvmlDeviceGet<question>`, or None."""
    with suppress(pynvml.NVMLError):
        answer = getattr(pynvml, f"nvmlDeviceGet{question}")(gpu, *arguments)
        return answer / per if per else answer
    return None
