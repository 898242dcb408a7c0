"""One run's folder, whichever program wrote it: the files that it needs, and what they say."""

import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from seatrial.cli.compat.storage.checks.findings import Finding, entries, folders, warning
from seatrial.cli.compat.storage.layout import CONFIG, METADATA, SUMMARY
from seatrial.cli.compat.storage.reports.sets import no_better_than_ruled
from seatrial.cli.compat.storage.results_dir import DIVISIONS
from seatrial.core.attempts import ATTEMPTS, read_attempts
from seatrial.core.config.hosts import deal
from seatrial.core.config.settings import Model, validated
from seatrial.core.config.units import MIB
from seatrial.core.config.user_files import read_json, read_settings, read_text
from seatrial.core.errors import SeatrialError, explain
from seatrial.core.plan import RESULT
from seatrial.core.result import Result
from seatrial.suites.storage.params import flattened
from seatrial.suites.storage.rules.ruling import V3, Reason, Ruling, rule
from seatrial.suites.storage.rules.sequence import Call
from seatrial.suites.storage.rules.set_result import sum_up

_MOST_BYTES = 256 * MIB  # mlpstorage's metadata has about 50 kB for each host.
_CONFIGS = ["config.yaml", "hydra.yaml", "overrides.yaml"]
_SEPARATION = "fs_separation.json"
_OVERRIDE = re.compile(r"^- ['\"]?\+*workload(?:\.([\w.]+))?=(.*?)['\"]?\s*$", re.MULTILINE)
_Time = Annotated[datetime, AfterValidator(lambda x: x.replace(tzinfo=None))]
_Figure = Annotated[float, Field(ge=0, le=10**15)]


class Metadata(BaseModel):
    accelerator: str | None = None
    parameters: dict[str, Any] | None = None
    override_parameters: dict[str, Any] | None = None
    args: dict[str, Any] = {}
    exit_status: int | None = None
    status: str = ""  # only Seatrial's has it
    campaign_ruling: Ruling | None = None  # of the exported set that ends with this run
    invocation_start_time: _Time | None = None
    invocation_end_time: _Time | None = None


class _Metrics(BaseModel):
    au: _Figure | None = Field(None, alias="train_au_mean_percentage")
    write_rate: _Figure | None = Field(None, alias="save_checkpoint_io_mean_GB_per_second")
    read_rate: _Figure | None = Field(None, alias="load_checkpoint_io_mean_GB_per_second")
    checkpoint_gib: _Figure = Field(0, alias="checkpoint_size_GB")


class Summary(BaseModel):
    start: _Time
    end: _Time
    num_accelerators: int = Field(ge=1, le=10**6)
    num_hosts: int = Field(ge=1, le=10**5)
    num_files_train: int = Field(0, ge=0)
    # Only the sum is right: DLIO may count all hosts' memory as the first one's.
    memory_gib: list[_Figure] = Field(alias="host_memory_GB", min_length=1)
    metric: _Metrics


@dataclass(frozen=True)
class Run:
    path: Path
    metadata: Metadata | None
    summary: Summary
    parameters: dict[str, Any]  # all that the run had, under dotted keys
    overrides: dict[str, Any]  # those that were given. The key "" names the workload.
    result: Result | None  # if Seatrial made the run

    @property
    def accelerator(self) -> str | None:
        return self.metadata.accelerator if self.metadata else None

    @property
    def ranks_by_host(self) -> dict[str, int]:
        """DLIO records only the totals, so the hosts are even unless --hosts says otherwise."""
        if self.result:
            return self.result.spec.ranks_by_node()
        ranks, hosts = self.summary.num_accelerators, self.summary.num_hosts
        given = str(self.metadata.args.get("hosts")) if self.metadata else ""
        slots = {name: int(n) for name, n in re.findall(r"([\w.-]+):(\d{1,6})\b", given)}
        if len(slots) == hosts and sum(slots.values()) == ranks:
            return slots
        return {f"host{n}": count for n, count in enumerate(deal(ranks, [None] * hosts), 1)}

    def call(self, writes: int = 0, reads: int = 0) -> Call:
        """From the command's start to its end, where those were recorded."""
        known = self.metadata or Metadata()
        started = known.invocation_start_time or self.summary.start
        return Call(started, known.invocation_end_time or self.summary.end, writes, reads)

    def changes(self, defaults: Mapping[str, Any], fixed: tuple[str, ...]) -> dict[str, str]:
        """What was given, and each `fixed` key that an edited workload file has changed.

        A run of Seatrial's has its own ruling on what it was given.
        """
        given = {} if self.result else {key: x for key, x in self.overrides.items() if key}
        given |= {key: self.parameters[key] for key in fixed if key in self.parameters}
        changed = {key: x for key, x in given.items() if _plain(x) != _plain(defaults.get(key))}
        return {
            key: str(x).lower() if isinstance(x, bool) else str(x) for key, x in changed.items()
        }

    def own_reasons(self) -> Iterator[Reason]:
        """Seatrial's ruling has evidence that DLIO's files lack, such as that about the caches."""
        if not self.result:
            return
        if self.result.spec.scale == "smoke":
            yield rule(
                False, "This is a smoke run: it shows that the benchmark works, and no more."
            )
        ruling = validated(Ruling, self.result.details.get("rules"), f"{RESULT}: ")
        if ruling.version != V3:
            yield rule(False, f"It ran under the {ruling.version} rules, not those of {V3}.")
        yield from (x for x in ruling.reasons if not x.is_note)


def own_set_reasons(folder: Path, runs: Sequence[Run], *, has_warm_up: bool) -> Iterator[Reason]:
    """If Seatrial made all the runs in this model's folder, what reportgen rules on their set."""
    if len(results := [x.result for x in runs if x.result]) < len(runs):
        return
    try:
        warm_up = results.pop(0) if has_warm_up else None
        outcome = sum_up(warm_up, results, list(_starts(folder.parents[1])))
    except (KeyError, TypeError):
        yield rule(False, f"A {RESULT} here is that of another benchmark.")
        return
    ruling = no_better_than_ruled(outcome, [x.metadata.campaign_ruling for x in runs if x.metadata])
    said = tuple(reason.text for run in runs for reason in run.own_reasons())
    yield from (x for x in ruling.reasons if not x.text.endswith(said))


def _starts(system: Path) -> Iterator[datetime]:
    """Of every job of Seatrial's on this system, in any division."""
    root, below = system.parents[3], system.relative_to(system.parents[2])
    for path in (x for name in DIVISIONS for x in (root / name / below).rglob(ATTEMPTS)):
        if path.is_file():
            yield from (attempt.started for attempt in read_attempts(path.parent))


def _plain(value: Any) -> Any:
    """mlpstorage records a given value as text."""
    with suppress(ValueError, OverflowError):
        return float(str(value))
    return str(value).lower()


def stamped(rule_number: str, parent: Path) -> Generator[Finding, None, list[Path]]:
    """The folders of the runs, oldest first."""
    runs = []
    for folder in folders(parent):
        if re.fullmatch(r"\d{4}(0\d|1[0-2])[0-3]\d_[0-2]\d[0-5]\d[0-5]\d", folder.name):
            runs.append(folder)
        else:
            yield Finding(rule_number, folder, "A folder here must be named YYYYMMDD_HHMMSS.")
    return runs


def required_files(
    numbers: tuple[str, str], folder: Path, stem: str, patterns: tuple[str, ...]
) -> Iterator[Finding]:
    """`numbers` are those of the rule for the run's folder, and of that for its dlio_config."""
    wanted = (f"{stem}.stdout.log", f"{stem}.stderr.log", "dlio.log", *patterns)
    if missing := [x for x in wanted if not any(path.is_file() for path in folder.glob(x))]:
        yield Finding(numbers[0], folder, f"It lacks {', '.join(missing)}.")
    config = (folder / CONFIG).parent
    if (names := [x.name for x in entries(config)]) != _CONFIGS:
        holds = ", ".join(names) or "nothing"
        yield Finding(numbers[1], config, f"It must hold {', '.join(_CONFIGS)}; it holds {holds}.")


def read_metadata(folder: Path) -> Metadata | None:
    """Raises if the command did not succeed."""
    paths = [x for x in entries(folder) if x.name.endswith(METADATA)]
    if len(paths) > 1:
        raise SeatrialError("It has several metadata files.")
    metadata = _read(Metadata, paths[0]) if paths else None
    if metadata and metadata.exit_status:
        raise SeatrialError(f"It failed, with the exit status {metadata.exit_status}.")
    if metadata and metadata.status == "unfinished":
        raise SeatrialError("It is still running, or it was killed.")
    return metadata


def _read(model: type[Model], path: Path) -> Model:
    return validated(model, read_json(_regular(path), _MOST_BYTES, "results"), f"{path.name}: ")


def _regular(path: Path) -> Path:
    """Reading a pipe of that name would never end."""
    if not path.is_file():
        raise SeatrialError(f"{path.name} is missing.")
    return path


def read_parameters(folder: Path, metadata: Metadata | None) -> dict[str, Any]:
    """DLIO's own record, or else that of the program that started it."""
    tree = metadata.parameters if metadata else None
    if (folder / CONFIG).is_file():
        tree = read_settings(folder / CONFIG, typed=True).get("workload")
    if not isinstance(tree, dict):
        raise SeatrialError(f"{CONFIG} does not give the workload's parameters.")
    return dict(flattened(tree, depth=5))


def whole_number(parameters: Mapping[str, Any], key: str) -> int:
    if not re.fullmatch(r"\d{1,15}", text := str(parameters.get(key))):
        raise SeatrialError(f"Its parameters give no whole number for {key}.")
    return int(text)


def read_run(folder: Path) -> Run:
    metadata = read_metadata(folder)
    summary, path = _read(Summary, folder / SUMMARY), folder / "dlio_config/overrides.yaml"
    text = read_text(path, MIB, "settings") if path.is_file() else ""
    overrides = dict(_OVERRIDE.findall(text)) | ((metadata and metadata.override_parameters) or {})
    result = Result.load(folder / RESULT) if (folder / RESULT).is_file() else None
    return Run(folder, metadata, summary, read_parameters(folder, metadata), overrides, result)


def unreadable(rule_number: str, folder: Path, error: SeatrialError | OSError) -> Finding:
    return Finding(rule_number, folder, f"The run cannot be judged. {explain(error)}")


def separation(section: str, run: Run, option: str) -> Iterator[Finding]:
    """The data and the results are in different folders, and on different file systems."""
    arguments = run.metadata.args if run.metadata else {}
    if not run.metadata:
        yield warning(f"{section}.1", run.path, "It has no metadata, so its folders are not known.")
    elif not (run.result or (arguments.get(option) and arguments.get("results_dir"))):
        yield Finding(f"{section}.1", run.path, f"Both {option} and results_dir must be given.")
    elif arguments.get(option) and arguments.get(option) == arguments.get("results_dir"):
        yield Finding(f"{section}.1", run.path, f"{option} and results_dir must differ.")
    if run.result or arguments.get("data_access_protocol") == "object":
        return  # Seatrial's ruling covers it, and an object store is no file system.
    path = run.path / _SEPARATION
    probe = read_json(path, MIB, "results") if path.is_file() else None
    is_shared = probe.get("same_filesystem") if isinstance(probe, dict) else None
    if is_shared:
        text = "The results were written to the file system under test."
        yield Finding(f"{section}.2", path, text)
    elif is_shared is None:
        text = f"No {_SEPARATION} shows that the results were kept off the file system under test."
        yield warning(f"{section}.2", run.path, text)


def alike(parent: Path, facts: Mapping[str, list[Any]]) -> Iterator[Finding]:
    """`facts` holds the value of each run."""
    for name, values in facts.items():
        if len(set(values)) > 1:
            listed = ", ".join(map(str, values))
            yield Finding("2.1.9", parent, f"The runs of a result differ in {name}: {listed}.")


def tabled(rule_number: str, parent: Path) -> Iterator[Finding]:
    if not (parent / "results.json").is_file():
        advice = "`seatrial storage reports reportgen` writes it"
        yield Finding(rule_number, parent, f"It lacks results.json. {advice}.")
