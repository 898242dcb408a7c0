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
        answer = call(gpu, query, *arguments)
        return answer / per if per else answer
    return None


def call(gpu: Any, query: str, *arguments: Any) -> Any:
    """Like `ask`, but raises NVMLError, also for a query that this pynvml does not have."""
    if not (function := getattr(pynvml, f"nvmlDeviceGet{query}", None)):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)
    try:
        return function(gpu, *arguments)
    except UnicodeDecodeError as error:  # pynvml decodes names and serial numbers strictly.
        return error.object.decode(errors="replace")


def bus_id(gpu: Any) -> str:
    """As the kernel writes it: the driver pads the domain to eight digits. Raises NVMLError."""
    domain, _, rest = str(call(gpu, "PciInfo").busId).lower().partition(":")
    return f"{int(domain, 16):04x}:{rest}"


def temperature_c(gpu: Any) -> int | None:
    return _first(gpu, ("TemperatureV", "Temperature"), pynvml.NVML_TEMPERATURE_GPU)


def slowdown_mask(gpu: Any) -> int | None:
    """The reasons for which the clocks are held down, as bits. None if they cannot be read."""
    return _first(gpu, ("CurrentClocksEventReasons", "CurrentClocksThrottleReasons"))


def _first(gpu: Any, queries: tuple[str, str], *arguments: Any) -> int | None:
    """NVIDIA will remove the second query, and older drivers lack the first."""
    return next(
        (int(x) for query in queries if (x := ask(gpu, query, *arguments)) is not None), None
    )
