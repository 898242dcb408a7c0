"""What a cluster has to meet. The plan carries it, so that analysis needs no campaign file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from seatrial.core.config import quantities
from seatrial.core.config.quantities import Quantity, Share, Text
from seatrial.core.config.reference import Reference, read_reference
from seatrial.core.config.settings import Settings
from seatrial.core.config.units import parse_seconds
from seatrial.core.config.user_files import read_baseline
from seatrial.core.document import Record

REFERENCE, FLEET = "reference", "fleet"


def _as_baseline(text: str) -> str:
    if not text.lower().endswith(".json"):
        quantities.parse(text)
    return text


def _as_budget(value: Any) -> float:
    """YAML reads `off` and `no` as false."""
    word = str(value).strip().lower()
    if word in ("true", "on", "yes"):
        return 3600
    return 0 if word in ("false", "off", "no", "0", "0.0") else parse_seconds(str(value))


def _as_against(text: str) -> str:
    return text.lower() if text.lower() in (REFERENCE, FLEET) else text


def _as_node_count(text: str) -> str:
    value, unit = quantities.parse(text)
    if not (1 <= value <= 100 if unit == "%" else text.isdigit() and value):
        raise ValueError(f"'{text}' is neither a count of nodes nor a share; write 254 or 99%")
    return text


Budget = Annotated[
    float, Field(ge=0), BeforeValidator(_as_budget, json_schema_input_type=str | bool)
]


class Criterion(Settings):
    name: Text | None = Field(
        None, description="The criterion's name in the report, such as `Contract 4.2`."
    )
    group: Text | None = Field(None, description="Only the nodes of this one of `cluster.groups`.")
    benchmark: Text | None = Field(
        None, description="The benchmark's name, as in `measurements.csv`. Left out: any."
    )
    metric: Text | None = Field(
        None, description="The metric's name, as in `measurements.csv`; `*` stands for any text."
    )
    case: Text | None = Field(
        None, description="Only cases with this name, label or storage entry's name; `*` as above."
    )
    where: dict[str, Text] = Field(
        {},
        description="Only measurements with these conditions or storage settings, such as "
        "`{size_bytes: 4 MiB}` or `{reader.read_threads: 8}`.",
    )
    at_least: Quantity | None = Field(None, description="A floor, such as `650 TFLOP/s`.")
    at_most: Quantity | None = Field(None, description="A ceiling, such as `2.5 us`.")
    baseline: Annotated[Text, AfterValidator(_as_baseline)] | None = Field(
        None, description="A value with its unit, or a `.json` file of SuperBench's baselines."
    )
    against: Annotated[Text, AfterValidator(_as_against)] | None = Field(
        None,
        description="In place of a limit: `reference` for the hardware's reference figures, "
        "`fleet` for each part's healthy peers, or the results folder of an earlier campaign.",
    )
    within: Share | None = Field(
        None, description="How much worse than the baseline, fleet or campaign is allowed, as `5%`."
    )
    nodes_passing: Annotated[Text, AfterValidator(_as_node_count)] | None = Field(
        None, description="How many nodes must pass, as `254` or `99%`. The others may then fail."
    )

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        given = [key for key, value in self if value and key not in ("name", "group")]
        limits = [key for key in given if key in ("at_least", "at_most", "baseline")]
        if self.nodes_passing:
            if others := [key for key in given if key != "nodes_passing"]:
                raise ValueError(f"nodes_passing is a criterion of its own; leave out {others[0]}")
        elif self.against:
            if limits:
                raise ValueError(f"give either against or {limits[0]}")
            if self.against == REFERENCE and self.within:
                raise ValueError("the reference figures have their own margins; leave out within")
            if self.against != REFERENCE and not self.within:
                raise ValueError(f"against: {self.against} needs within, such as 10%")
        elif bool(self.baseline) != bool(self.within):
            raise ValueError("baseline and within go together")
        elif not limits:
            raise ValueError(
                "give at_least, at_most, baseline and within, against or nodes_passing"
            )
        elif not self.metric:
            raise ValueError(f"{limits[0]} needs a metric")
        return self

    @property
    def baseline_file(self) -> str | None:
        return self.baseline if (self.baseline or "").lower().endswith(".json") else None

    @property
    def earlier_campaign(self) -> str | None:
        return None if self.against in (REFERENCE, FLEET) else self.against

    @property
    def rule(self) -> str:
        """What it asks, without its name."""
        words = [self.benchmark, self.metric, self.case and f"in {self.case}"]
        words += [f"at {name} {value}" for name, value in self.where.items()]
        limits = [self.at_least and f"≥ {self.at_least}", self.at_most and f"≤ {self.at_most}"]
        if self.against == REFERENCE:
            limits += ["above the reference floors"]
        elif self.within:
            other = "the fleet" if self.against == FLEET else self.against or self.baseline
            limits += [f"within {self.within} of {other}"]
        elif self.nodes_passing:
            limits += [f"nodes_passing ≥ {self.nodes_passing}"]
        if self.against and not any(words):
            words = ["Every result"]
        words += [" and ".join(filter(None, limits)), self.group and f"in group {self.group}"]
        return " ".join(filter(None, words))

    def __str__(self) -> str:
        return f"{self.name} ({self.rule})" if self.name else self.rule


class Outliers(Settings):
    least_effect: Share = Field(
        "5%", description="How far a part must trail its peers to be an outlier."
    )
    reject: bool = Field(
        False, description="Whether a confirmed outlier, or a fault of a part's health, rejects."
    )


class Acceptance(Record):
    criteria: tuple[Criterion, ...] = ()
    outliers: Outliers = Outliers()
    baselines: dict[str, dict[str, float]] = Field(default_factory=dict)  # each file's content
    confirm_s: float = 0  # the most time for which a node is measured again; 0 turns that off
    reference: tuple[Reference, ...] = ()  # the content of the site's own files
    caveats: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        criteria: Sequence[Criterion],
        outliers: Outliers,
        confirm_s: float = 0,
        reference: Sequence[str] = (),
        caveats: Sequence[str] = (),
    ) -> Self:
        names = {name for criterion in criteria if (name := criterion.baseline_file)}
        return cls(
            criteria=tuple(criteria),
            outliers=outliers,
            baselines={name: read_baseline(Path(name).expanduser()) for name in sorted(names)},
            confirm_s=confirm_s,
            reference=tuple(read_reference(Path(name)) for name in reference),
            caveats=tuple(caveats),
        )
