"""The format of a file of reference figures: what healthy hardware gives, and who says so."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from seatrial.core.config import quantities
from seatrial.core.config.quantities import Quantity, Share, Text
from seatrial.core.config.settings import Entries, Memory, Settings, validated
from seatrial.core.config.user_files import read_settings

BUILT_IN = Path(__file__).with_name("reference.yaml")
PciId = Annotated[
    str,
    Field(pattern="^[0-9a-f]{4}:[0-9a-f]{4}$"),
    BeforeValidator(lambda text: str(text).strip().lower()),
]


class Figure(Settings):
    benchmark: Text
    metric: Text  # `*` stands for any text
    where: dict[str, Text] = Field(default_factory=dict)
    usual: Quantity
    floor: Share  # of the usual figure
    source: Text  # a key of the file's `sources`, or the source itself

    @model_validator(mode="after")
    def _is_positive(self) -> Self:
        if quantities.parse(self.usual)[0] <= 0:
            raise ValueError("the usual figure must be above zero")
        return self


class Gpu(Settings):
    name: Text
    pci_id: PciId | None = None
    models: Entries[Text] = Field(default_factory=list)  # whole names, as the inventory has them
    memory: Memory | None = None
    watts: float | None = Field(None, gt=0)  # its default power limit
    figures: Entries[Figure] = Field(min_length=1)

    @model_validator(mode="after")
    def _can_be_found(self) -> Self:
        if not (self.pci_id or self.models):
            raise ValueError("give pci_id, models or both")
        return self


class Port(Settings):
    name: Text
    rate: Quantity
    figures: Entries[Figure] = Field(min_length=1)

    @model_validator(mode="after")
    def _has_a_rate(self) -> Self:
        quantities.convert(self.rate, "Gb/s")
        return self


class Reference(Settings):
    sources: dict[str, Text] = Field(default_factory=dict)
    gpus: Entries[Gpu] = Field(default_factory=list)
    ports: Entries[Port] = Field(default_factory=list)

    @model_validator(mode="after")
    def _lists_hardware(self) -> Self:
        if not (self.gpus or self.ports):
            raise ValueError("it lists neither gpus nor ports")
        return self


def read_reference(path: Path) -> Reference:
    return validated(Reference, read_settings(path), f"{path} holds no valid reference figures: ")
