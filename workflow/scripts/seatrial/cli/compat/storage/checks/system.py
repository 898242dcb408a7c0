"""The schema of a finished system description, and the two files that each system needs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from seatrial.cli.compat.storage.checks.findings import Finding, entries, folders
from seatrial.core.config.settings import problems
from seatrial.core.config.user_files import read_settings
from seatrial.core.errors import SeatrialError, explain

_Text = Annotated[str, Field(min_length=1)]
_Count = Annotated[int, Field(ge=1)]
_Capacity = Annotated[float, Field(ge=1, allow_inf_nan=False)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class _Setting(_Section):
    name: _Text
    value: _Text


class _Supply(_Section):
    unit_count: _Count
    inlet_voltage: _Count
    nameplate_power_watts: _Count
    efficiency: Literal[
        "Standard", "Bronze", "Silver", "Gold", "Platinum", "Titanium", "Ruby", "Unrated"
    ]


class _Power(_Section):
    min_psus_active: _Count
    psus_configured: list[_Supply] = Field(min_length=1)

    @model_validator(mode="after")
    def _has_enough(self) -> Self:
        if self.min_psus_active > (count := sum(x.unit_count for x in self.psus_configured)):
            raise ValueError(f"min_psus_active is more than the {count} that are configured")
        return self


class _Port(_Section):
    unit_count: _Count
    type: Literal["ethernet", "infiniband", "other"]
    state: Literal["up", "down"]
    speed: _Count | None = None
    traffic: list[Literal["management", "data", "metadata", "backend"]] | None = None

    @model_validator(mode="after")
    def _is_described(self) -> Self:
        if self.state == "up" and not (self.speed and self.traffic):
            raise ValueError(
                "a port that is up needs its speed in Gb/s, and its traffic: a list of "
                "management, data, metadata or backend"
            )
        return self


class _Performance(BaseModel):
    seq_read: _Count = Field(alias="seq_read_MBps")
    seq_write: _Count = Field(alias="seq_write_MBps")
    random_read: _Count = Field(alias="random_read_IOPS")
    random_write: _Count = Field(alias="random_write_IOPS")
    form_factor: (
        Literal[
            "U.2", "U.3", "M.2", "E1.S", "E1.L", "E3.S", "E3.L", "2.5in", "3.5in", "AIC", "other"
        ]
        | None
    ) = None


class _Drive(BaseModel):
    """Like its `performance`, it may have more keys."""

    unit_count: _Count
    vendor_name: _Text
    model_name: _Text
    interface: Literal["nvme", "sas", "sata", "other"]
    media_type: Literal["HDD", "TLC", "QLC", "other"]
    capacity: _Count = Field(alias="capacity_in_GB")
    performance: _Performance | None = None


class _OperatingSystem(_Section):
    name: _Text
    version: _Text


class _Chassis(_Section):
    model_name: _Text
    cpu_model: _Text
    cpu_qty: _Count
    cpu_cores: _Count
    memory_capacity: _Count
    rack_units: _Count | None = None
    power: _Power | None = None


class _Nodes(_Section):
    friendly_description: _Text
    quantity: _Count
    chassis: _Chassis
    operating_system: _OperatingSystem
    networking: list[_Port] | None = None
    drives: list[_Drive] | None = None
    environment: list[_Setting] | None = None
    sysctl: list[_Setting] | None = None


class _Switches(_Section):
    unit_count: _Count
    vendor_name: _Text
    model_name: _Text
    ports: list[_Port] = Field(min_length=1)
    rack_units: _Count
    configuration: list[_Setting] | None = None
    power: _Power | None = None


class _Architecture(_Section):
    storage_location: Literal["remote", "local", "remote_and_local"]
    benchmark_api: Literal["file", "object", "daos"] = Field(alias="benchmark_API")
    product_api: Literal["file", "object", "block"] = Field(alias="product_API")
    client_footprint: Literal["open_source", "closed_source", "n/a"]
    client_installation: Literal["in_box", "installable", "n/a"]

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if (self.client_footprint == "n/a") != (self.client_installation == "n/a"):
            raise ValueError("client_footprint and client_installation are both n/a, or neither")
        return self


class _Capabilities(_Section):
    multi_host: bool
    simultaneous_write: bool
    simultaneous_read: bool
    remap_time_in_seconds: int = Field(ge=0)

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if (self.simultaneous_write and self.simultaneous_read) == bool(self.remap_time_in_seconds):
            raise ValueError(
                "remap_time_in_seconds is 0 if hosts can both read and write simultaneously, and "
                "more than 0 if they cannot"
            )
        return self


class _Solution(_Section):
    submission_name: _Text
    friendly_description: _Text
    architecture: _Architecture
    capabilities: _Capabilities
    usable_capacity_tib: _Capacity
    availability: Literal["available", "preview", "RDI"]
    int_client_store_tib: _Capacity | None = None


class _System(_Section):
    solution: _Solution
    deployment: Literal["onprem", "cloud"]
    clients: list[_Nodes]
    product_nodes: list[_Nodes] | None = None
    product_switches: list[_Switches] | None = None
    total_rack_units: int | None = Field(None, ge=0)
    rack_power_supplies: list[_Power] | None = None

    def conflicts(self) -> Iterator[str]:
        """What one key demands of another."""
        is_local = self.solution.architecture.storage_location == "local"
        is_cloud = self.deployment == "cloud"
        needed = "a cloud system has none" if is_cloud else "an onprem system needs it"
        nodes, switches = self.product_nodes or [], self.product_switches or []
        for key, listed in (("product_nodes", nodes), ("clients", self.clients)):
            for index, group in enumerate(listed):
                for part in ("rack_units", "power"):
                    if bool(getattr(group.chassis, part)) == is_cloud:
                        yield f"{key}[{index}].chassis.{part}: {needed}"
                if not (is_local or group.networking):
                    yield f"{key}[{index}].networking: remote storage needs it"
        if switches and (is_local or is_cloud):
            yield "product_switches: neither a cloud system nor local storage has any"
        if is_cloud and self.rack_power_supplies:
            yield f"rack_power_supplies: {needed}"
        if not is_cloud:
            if not (is_local or nodes):
                yield "product_nodes: an onprem system with remote storage needs them"
            if self.total_rack_units is None:
                yield f"total_rack_units: {needed}"
            for index in (number for number, x in enumerate(switches) if not x.power):
                yield f"product_switches[{index}].power: {needed}"
        units = sum((x.chassis.rack_units or 0) * x.quantity for x in nodes)
        units += sum(x.rack_units * x.unit_count for x in switches)
        if self.total_rack_units not in (None, units):
            yield f"total_rack_units: the product's nodes and switches take {units}"


class _Description(_Section):
    system_under_test: _System


def faults(content: Any) -> list[str]:
    try:
        system = _Description.model_validate(content).system_under_test
    except ValidationError as error:
        lines = (x.removeprefix("system_under_test.") for x in problems(error))
        kinds = (x["input"] is None and x["type"] != "extra_forbidden" for x in error.errors())
        return [
            x.replace(": ", ": it is blank. ", 1) if is_blank else x
            for x, is_blank in zip(lines, kinds, strict=True)
        ]
    return list(system.conflicts())


def check_systems(submitter: Path) -> Iterator[Finding]:
    """Each system that has results has a YAML file and a PDF, and there are no others."""
    folder, measured = submitter / "systems", {x.name for x in folders(submitter / "results")}
    described = set()
    for path in (x for x in entries(folder) if x.suffix != ".md"):
        if path.suffix in (".yaml", ".pdf") and path.is_file():
            described.add(path.stem)
        else:
            yield Finding("2.1.7", path, "Only .yaml, .pdf and .md files are allowed here.")
    for name in sorted(measured | described):
        for path in (folder / f"{name}.yaml", folder / f"{name}.pdf"):
            if not path.is_file():
                yield Finding("2.1.7", path, "It is missing. A system needs a .yaml and a .pdf.")
        if (path := folder / f"{name}.yaml").is_file():
            if name not in measured:
                yield Finding("2.1.8", path, f"There is no results/{name} for this system.")
            try:
                yield from (Finding("2.1.7", path, x) for x in faults(read_settings(path)))
            except (SeatrialError, OSError) as error:
                yield Finding("2.1.7", path, explain(error))
