"""The top level of the campaign file, and its expansion into cases."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, create_model, field_validator, model_validator

from seatrial.campaign.cluster import ClusterSettings, Hosts
from seatrial.campaign.skips import check_skip, is_skipped
from seatrial.campaign.suites import suite_named, suites
from seatrial.campaign.variables import Variables, with_variables
from seatrial.core import format_1
from seatrial.core.benchmark import Scope
from seatrial.core.config.acceptance import Acceptance, Budget, Criterion, Outliers
from seatrial.core.config.health import HealthSettings
from seatrial.core.config.quantities import Text
from seatrial.core.config.settings import Entries, Folder, Seconds, Settings, choice
from seatrial.core.document import digest
from seatrial.core.errors import SeatrialError
from seatrial.core.plan import Case
from seatrial.core.spec import NAME_PATTERN, Scale
from seatrial.core.suite import Suite
from seatrial.suites.storage.settings import DEFAULT_DATA_DIR, StorageSettings

_NEWER_KEYS = (
    *("health", "env", "cluster.rails", "mpi.link_buffers"),
    *("node.dcgm", "node.nvbandwidth", "node.nccl_tests"),
    *("node.gemm_duration", "node.gpus_at_once", "node.loopback", "node.models.batch_sizes"),
    *("node.seeded", "node.fsdp", "node.search", "node.collectives.search"),
    "storage.rules",
)


class Campaign(Settings):
    """The keys that belong to no suite. `campaign_model` adds a section for each suite."""

    if TYPE_CHECKING:
        storage: StorageSettings | None = None

    campaign: str = Field(
        "default", description="The campaign's name. Results go to `results/<campaign>/`."
    )
    scale: Annotated[Scale, choice("scale", ["smoke", "full"])] = Field(
        "smoke",
        description="`full` follows each method's rules. `smoke` takes minutes and only tests the"
        " set-up.",
    )
    time_limit: Seconds | None = Field(
        None,
        description="For each case, such as `30 min` or `12 h`. "
        "Left out: 15 minutes and five times the time that it should take, or its "
        "time on the slowest hardware.",
    )
    cluster: ClusterSettings = Field(
        ClusterSettings(), description="The nodes, and how to reach them."
    )
    env: Variables = Field(
        {},
        description="Variables for the processes on every node, such as `NCCL_IB_HCA`. "
        "A change repeats the cases that it can affect.",
    )
    health: HealthSettings = Field(
        HealthSettings(),
        description="Settings of the health check that each node gets before and after a run.",
    )
    accept: Entries[Criterion] = Field(
        [], description="The acceptance criteria. Without any, the verdict cannot be accept."
    )
    caveats: Entries[Text] = Field(
        [],
        description="What the campaign leaves untested, in your words. Every form of the verdict "
        "repeats them.",
    )
    outliers: Outliers = Field(Outliers(), description="How performance outliers are judged.")
    confirm: Budget = Field(
        "1 h",
        validate_default=True,
        description="The most time to spend, for each node, on measuring its suspect cases again,"
        " or `off`.",
    )
    reference: Entries[Folder] = Field(
        [], description="Files of reference figures that add to the built-in ones, or replace them."
    )
    only: Hosts | None = Field(
        None,
        min_length=1,
        description="Measure no more than these nodes, each alone and over the links between "
        "them. `seatrial run --only` sets it.",
    )

    @field_validator("campaign", mode="before")
    @classmethod
    def _plain_name(cls, name: Any) -> str:
        if not isinstance(name, str | int) or not re.fullmatch(NAME_PATTERN, str(name)):
            raise ValueError(
                "a name has up to 100 letters, digits, '_', '.' and '-', and starts with none "
                "of the last two"
            )
        return str(name)

    @model_validator(mode="after")
    def _measures_something(self) -> Self:
        if not any(getattr(self, name) for name in self.HEADINGS):
            raise ValueError(f"it measures nothing; add one of: {', '.join(self.HEADINGS)}")
        return self

    @model_validator(mode="after")
    def _skips_known_names(self) -> Self:
        for name, group in self.cluster.groups.items():
            try:
                check_skip(group.skip or (), self)
            except ValueError as error:
                raise ValueError(f"cluster.groups.{name}.skip: {error}") from None
        return self

    @property
    def folder(self) -> Path:
        return Path("results", self.campaign)

    @property
    def data_folder(self) -> Path:
        """For the data of suites that name no folder of their own."""
        return self.storage.data_folder if self.storage else Path(DEFAULT_DATA_DIR).absolute()

    @property
    def makes_data_folder(self) -> bool:
        """One that the user names has to exist: it may be a mount that is missing."""
        return self.storage.names_no_folder if self.storage else True

    def paths(self) -> list[str]:
        """Every word that may be an absolute path, which planning may go on to look at."""
        words = _texts(self.model_dump(exclude={"env", "health", "cluster", "accept", "caveats"}))
        paths = (x for word in words for x in (word, word.partition("=")[2]) if x.startswith("/"))
        uses_data = any(getattr(self, x.name, None) for x in suites() if x.shared_storage)
        return list(dict.fromkeys([*paths, *([str(self.data_folder)] if uses_data else [])]))

    def acceptance(self) -> Acceptance:
        """With the content of the files that the criteria name."""
        return Acceptance.of(self.accept, self.outliers, self.confirm, self.reference, self.caveats)

    @property
    def asked(self) -> str:
        """A digest of all but the criteria. A newer suite counts only if the campaign uses it."""
        unused = {name for name in self.HEADINGS if not getattr(self, name)}
        left_out = {"accept", "caveats", "outliers", "confirm", "reference"}
        left_out |= unused.difference(format_1.SECTIONS)
        content = self.model_dump(mode="json", exclude=left_out)
        _drop_newer_defaults(self, content)
        del content["cluster"]["racks"]  # They change no measurement.
        for key in ("memory_per_cpu", "gpus_in_every_job"):  # Nor do these, which are newer.
            (content["cluster"]["slurm"] or {}).pop(key, None)
        if groups := content["cluster"].pop("groups"):
            for group in (x for x in groups.values() if x["rails"] is None):
                del group["rails"]
            content["cluster"]["groups"] = list(groups.items())  # Their order counts.
        if (node := getattr(self, "node", None)) and "precisions" not in node.model_fields_set:
            content["node"]["precisions"].remove("fp4")  # The first release's default lacks it.
        return digest(content)

    def cases(self, scope: Scope) -> list[Case]:
        """In an order in which each comes after those that it needs."""
        more = self.storage.more_data_folders if self.storage else ()
        scope, cases = replace(scope, data_folder=self.data_folder, more_data_folders=more), []
        for suite in suites():
            section: Any = getattr(self, suite.name, None)
            if not suite.settings:  # the inventory
                has_folder = self.storage and self.storage.has_one_folder(self.scale)
                section = self.cluster.expect_of_group, bool(has_folder and not self.only)
            own = scope.running(suite.name)
            if not section or not own.nodes:
                continue
            is_narrowed = self.only and suite.settings
            for case in _narrowed(suite, section, own) if is_narrowed else suite.plan(section, own):
                if scope.group_of and is_skipped(case.spec, scope.skips[_group_of(case, scope)]):
                    continue
                # Where a section is a list, each of its entries has a limit.
                limit_s = case.time_limit_s or getattr(section, "time_limit", None)
                from_suite = {
                    "time_limit_s": limit_s or self.time_limit,
                    "subject": case.subject or suite.subject,
                    "shared_storage": case.shared_storage or suite.shared_storage,
                }
                cases.append(with_variables(case.model_copy(update=from_suite), self.env))
        _check_names(cases)
        return cases


def _drop_newer_defaults(section: Settings, content: dict[str, Any], path: str = "") -> None:
    """So that a campaign which sets no newer key keeps the digest that its results have."""
    for name in list(content):
        key, inner = f"{path}{name}", getattr(section, name, None)
        if key in _NEWER_KEYS and name not in section.model_fields_set:
            del content[name]
        elif isinstance(inner, Settings):
            _drop_newer_defaults(inner, content[name], f"{key}.")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)


def _narrowed(suite: Suite, section: Any, scope: Scope) -> list[Case]:
    """For `run --only`. What is left of a section depends on how many nodes of a group it names."""
    cases: list[Case] = []
    for group in scope.each_group().values():
        if narrowed := suite.narrow and suite.narrow(section, len(group.nodes)):
            prepared = {case.spec.folder for case in cases if case.prepares}
            cases += [x for x in suite.plan(narrowed, group) if x.spec.folder not in prepared]
    return cases


def _group_of(case: Case, scope: Scope) -> str:
    name, *others = dict.fromkeys(scope.group_of[node] for node in case.spec.nodes)
    if others:  # A package's suite may take all nodes that it is given.
        raise SeatrialError(
            f"{case.spec.folder} would span the groups {name} and {others[0]}, which no case may. "
            f"Add {case.spec.suite} to the `skip` of all groups but one."
        )
    return name


def _check_names(cases: list[Case]) -> None:
    """Users and packages choose some of these names. A criterion must mean one benchmark."""
    for folder, count in Counter(case.spec.folder for case in cases).most_common(1):
        if count > 1:
            raise SeatrialError(f"Two cases would both be {folder}. Give one another name.")
    planned = {(case.spec.suite, case.spec.benchmark) for case in cases}
    for suite, name in planned:
        is_taken = any(name in other for other in planned if other != (suite, name))
        if is_taken and suite_named(suite).user_named:
            raise SeatrialError(
                f"{suite}: the campaign already has a benchmark or suite '{name}'. Choose another "
                "name, so that criteria can tell them apart."
            )


def _section(suite: Suite) -> tuple[Any, Any]:
    if suite.name in Campaign.model_fields or hasattr(Campaign, suite.name):
        raise SeatrialError(f"A suite cannot be named '{suite.name}'. Correct its package.")
    model: Any = suite.settings
    if suite.is_list:
        return Entries[model], Field([], min_length=1, description=suite.description)
    return model | None, Field(None, description=suite.description)


@cache
def campaign_model() -> type[Campaign]:
    sections: dict[str, Any] = {x.name: _section(x) for x in suites() if x.settings}
    model = create_model("Campaign", __base__=Campaign, **sections)
    model.HEADINGS = tuple(sections)  # An empty one is a mistake to report, not a suite to omit.
    return model


def parse_campaign(content: Any) -> Campaign:
    return campaign_model().model_validate(content)
