"""The cells of v3.0's table that come from a system's description. What it lacks stays empty."""

from collections.abc import Mapping
from typing import Any

from seatrial.cli.compat.storage.log import log
from seatrial.cli.compat.storage.reports.runs import System
from seatrial.core.config.user_files import read_settings
from seatrial.core.errors import SeatrialError, explain

_PROTOCOLS = {"file": "POSIX", "object": "S3"}


def system_cells(system: System) -> dict[str, Any]:
    path = system.submitter / "systems" / f"{system.name}.yaml"
    try:
        described = _part(read_settings(path, typed=True), "system_under_test")
    except (SeatrialError, OSError) as error:
        log.warning(f"Warning: The cells that describe {system.name} stay empty. {explain(error)}")
        described = {}
    solution = _part(described, "solution")
    api = str(_part(solution, "architecture").get("benchmark_API") or "")
    availability = str(solution.get("availability") or "")
    return {
        "Type": _type(solution),
        "Access Protocol": _PROTOCOLS.get(api.lower(), api),
        "Availability": availability if availability.isupper() else availability.capitalize(),
        "RU's": _number(described.get("total_rack_units")),
        "Integrated Client Storage (TiB)": _number(solution.get("int_client_store_tib")),
        "Usable Capacity (TiB)": _number(solution.get("usable_capacity_tib")),
        "Provisioned Power (W)": _power_w(described),
    }


def _part(whole: object, key: str) -> Mapping[str, Any]:
    part = whole.get(key) if isinstance(whole, dict) else None
    return part if isinstance(part, dict) else {}


def _number(value: object) -> object:
    return value if isinstance(value, int | float | str) else ""


def _type(solution: Mapping[str, Any]) -> str:
    """Such as `Shared remote file`."""
    architecture, capabilities = _part(solution, "architecture"), _part(solution, "capabilities")
    location, api = architecture.get("storage_location"), architecture.get("product_API")
    at_once = [capabilities.get(f"simultaneous_{what}") for what in ("write", "read")]
    if not (location and api and all(isinstance(x, bool) for x in at_once)):
        return ""
    return f"{'Shared' if all(at_once) else 'Failover'} {str(location).replace('_', ' ')} {api}"


def _power_w(described: Mapping[str, Any]) -> int | str:
    """The nameplates of the product's nodes and switches. A sum that lacks one would mislead."""
    if str(described.get("deployment")).lower() != "onprem" or not described.get("product_nodes"):
        return ""
    try:
        devices = [(x["chassis"], x.get("quantity")) for x in described["product_nodes"]]
        devices += [(x, x.get("unit_count")) for x in described.get("product_switches") or ()]
        each_w = [_device_w(device["power"]) * int(count or 1) for device, count in devices]
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        return ""
    return sum(each_w) if all(each_w) else ""


def _device_w(power: Mapping[str, Any]) -> int:
    supplies = power["psus_configured"]
    return sum(int(x["nameplate_power_watts"]) * int(x["unit_count"]) for x in supplies)
