"""What a segment's spec holds."""

from typing import Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from seatrial.core.document import Record

Load = Literal["products", "memory", "collectives", "storage"]


class Segment(Record):
    number: int = Field(ge=1)  # in its case's name
    seconds: float = Field(gt=0)  # for which the loads run together
    loads: tuple[Load, ...] = Field(min_length=1)
    # With the storage load: the campaign's own folder, inside one that all nodes see.
    data_folder: str | None = None
    rails: tuple[str, ...] = ()  # Empty if they are to be found.
    more_data_folders: tuple[str, ...] = ()  # likewise, on the other file systems under test

    @property
    def data_folders(self) -> list[str]:
        return [self.data_folder, *self.more_data_folders] if self.data_folder else []

    @model_serializer(mode="wrap")
    def _without_no_more(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A spec from before that key keeps its bytes."""
        return {key: x for key, x in serialize(self).items() if x or key != "more_data_folders"}
