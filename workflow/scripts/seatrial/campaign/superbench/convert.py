"""Join the entries of SuperBench's configuration into one campaign, and say what that loses."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from seatrial.campaign.settings import campaign_model
from seatrial.campaign.superbench.entries import (
    COLLECTIVES,
    LackError,
    Request,
    listed,
    shown,
    translate,
)
from seatrial.campaign.superbench.file import Configuration, File
from seatrial.campaign.superbench.inventory import Inventory
from seatrial.core.config.settings import nearest, validated
from seatrial.core.config.units import GIB, MIB
from seatrial.core.errors import SeatrialError
from seatrial.core.groups import grouped

# Others, such as PATH and LD_PRELOAD, name what is in SuperBench's image, or would load code.
_OF_A_LIBRARY = re.compile(
    r"(NCCL|RCCL|UCX|FI|GLOO|TORCH|PYTORCH|CUDA|CUBLAS|CUDNN|NVIDIA|HIP|HSA|ROCR|MIOPEN)_\w+",
    re.ASCII,
)
_LEAST_TIMEOUT_S = 60  # SuperBench raises a shorter one to this.
_SHARED = (
    "benchmarks",
    "names",
    "operations",
    "node.precisions",
)  # lists to which each entry adds its own
_CRITERIA = """\
# SuperBench's file has no limits, and without one no verdict accepts. For example:
# accept:
#   - {against: reference}
#   - {against: fleet, within: 10%}
#   - {metric: "*", baseline: baseline.json, within: 5%}
"""


@dataclass(frozen=True)
class Conversion:
    campaign: dict[str, Any]
    not_run: dict[str, str]  # entries, with the reason
    run_in_part: dict[str, list[str]]  # entries, with what is lacking
    changes: dict[str, list[str]]  # each, with the entries that it concerns
    disabled: list[str]

    def differences(self) -> list[str]:
        """Lines for the terminal and for the campaign's comments."""
        sections = {
            "Not run": [f"{key}: {why}" for key, why in self.not_run.items()],
            "Run in part, without": [
                f"{key}: {', '.join(x)}" for key, x in self.run_in_part.items()
            ],
            "Changed or ignored": [f"{text} ({', '.join(x)})" for text, x in self.changes.items()],
            "Not enabled": [", ".join(self.disabled)] if self.disabled else [],
        }
        lines = []
        for title, items in sections.items():
            lines += [f"{title}:"] if items else []
            for item in items:
                lines += _wrapped(item, "  - ", "    ")
        return lines

    def text(self, source: str) -> str:
        head = _wrapped(f"From SuperBench's {source}. This campaign differs from it as follows.")
        comments = "".join(f"# {line}\n" for line in (*head, *self.differences()))
        body = yaml.dump(self.campaign, Dumper=_Dumper, sort_keys=False, width=98)
        return f"{comments}\n{body}\n{_CRITERIA}"


class _Dumper(yaml.SafeDumper):
    def represent_list(self, data: Any) -> yaml.SequenceNode:
        is_short = all(len(str(item)) < 60 for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=is_short)


_Dumper.add_representer(list, _Dumper.represent_list)


def _printable(text: str) -> str:
    """A line break from the file would end a comment, and what follows would be a setting."""
    return "".join(x if x.isprintable() else " " for x in text)


def _wrapped(text: str, first: str = "", later: str = "") -> list[str]:
    return textwrap.TextWrapper(98, first, later, break_on_hyphens=False).wrap(_printable(text))


def convert(file: File, inventory: Inventory, enable: Sequence[str] = ()) -> Conversion:
    """`enable` stands in for the file's own list."""
    given = file.superbench
    for key in (key for key in enable if key not in given.benchmarks):
        closest = f"; the nearest is '{nearest(key, given.benchmarks)}'" if given.benchmarks else ""
        raise SeatrialError(f"it has no entry '{key}'{closest}.")
    enabled = list(dict.fromkeys(enable)) or given.enabled()
    requests, not_run = _requests(given, enabled, len(inventory.hosts) or 1)
    if not requests:
        why = "; ".join(f"{key}: {why}" for key, why in not_run.items()) or "nothing is enabled"
        raise SeatrialError(f"none of it can be run ({_printable(why)}).")
    variables, about_variables = _variables(given.env, requests)
    _limit_times(requests)
    settings = _merged(requests)
    changes = [(text, x.key) for x in requests for text in dict.fromkeys(x.changes)]
    changes += [(text, "the file") for text in (*about_variables, *_of_the_file(file))]
    changes += [(text, "the inventory") for text in inventory.ignored]
    in_part = {x.key: x.lacks for x in requests if x.lacks}
    sections = {
        "campaign": "superbench",
        "scale": "full",
        "cluster": inventory.cluster(),
        "env": variables,
        **_nested(settings),
        "caveats": _caveats(not_run, in_part, [x.key for x in requests if x.changes]),
    }
    campaign = {key: value for key, value in sections.items() if value}
    validated(campaign_model(), campaign, "it gives a campaign that is not valid: ")
    alike = grouped(changes, lambda change: change[0])
    return Conversion(
        campaign,
        not_run,
        in_part,
        {text: [key for _, key in pairs] for text, pairs in alike.items()},
        [key for key in given.benchmarks if key not in enabled],
    )


def _requests(
    given: Configuration, enabled: list[str], hosts: int
) -> tuple[list[Request], dict[str, str]]:
    requests, not_run = [], {}
    for key in enabled:
        if key not in given.benchmarks:
            not_run[key] = "`enable` names it, and the file has no such entry"
            continue
        try:
            requests.append(translate(key, given.benchmarks[key], hosts))
        except LackError as lack:
            not_run[key] = str(lack)
    # Such an entry measures another path, as `gdr-only` does. Without its variables it would
    # repeat the first, and with them for the whole campaign it would spoil the first.
    collectives = sorted((x for x in requests if x.name in COLLECTIVES), key=_how_special)
    for other in collectives[1:]:
        if _own_variables(other) != _own_variables(collectives[0]):
            requests.remove(other)
            not_run[other.key] = (
                "its variables would hold for the whole campaign; write another with "
                f"--enable {other.key}"
            )
    return requests, not_run


def _how_special(request: Request) -> int:
    return len(_own_variables(request))


def _own_variables(request: Request) -> dict[str, Any]:
    """Those that all its modes set alike."""
    first, *others = (mode.env for mode in request.modes)
    return {
        name: value for name, value in first.items() if all(x.get(name) == value for x in others)
    }


def _uses_nccl(request: Request) -> bool:
    is_parallel = "data-parallel" in request.settings.get("node.models.modes", ())
    return is_parallel or request.name in (*COLLECTIVES, "sharding-matmul")


def _is_plain(name: str, value: Any) -> bool:
    """SuperBench fills in `{proc_rank}`, and has a shell read the rest."""
    is_text = isinstance(value, str) and re.fullmatch(r"[\w ,.:/=^+@-]*", value, re.ASCII)
    return bool(is_text and _OF_A_LIBRARY.fullmatch(name))


def _variables(
    everywhere: Mapping[str, Any], requests: list[Request]
) -> tuple[dict[str, str], list[str]]:
    """A campaign's variables reach every case, so it gets those on which all entries agree."""
    kept = {name: value for name, value in everywhere.items() if _is_plain(name, value)}
    for name in dict.fromkeys(name for x in requests for name in _own_variables(x)):
        readers = [x for x in requests if _uses_nccl(x) or not re.search("[NR]CCL_", name)]
        values = [_own_variables(x).get(name, everywhere.get(name)) for x in readers]
        if values and _is_plain(name, values[0]) and all(x == values[0] for x in values):
            kept[name] = str(values[0])
    for request, mode in ((x, mode) for x in requests for mode in x.modes):
        if unset := {k: v for k, v in mode.env.items() if k not in kept or kept[k] != v}:
            request.changes.append(f"not set, as `env` is for the whole campaign: {_shown(unset)}")
    unset = {name: value for name, value in everywhere.items() if name not in kept}
    return kept, [f"not set; add under `env` any that apply here: {_shown(unset)}"] if unset else []


def _shown(variables: Mapping[str, Any]) -> str:
    """Only a library's values, as any other may be a token or a password."""
    return ", ".join(
        listed({name: value}) if _OF_A_LIBRARY.fullmatch(name) else name
        for name, value in variables.items()
    )


def _limit_times(requests: list[Request]) -> None:
    """A suite has one limit. One entry's must not cut short another that has none."""
    for suite, own in grouped(requests, lambda x: next(iter(x.settings)).split(".")[0]).items():
        for request in (x for x in own if x.entry.timeout):
            if all(x.entry.timeout for x in own):
                limit_s = max(round(request.entry.timeout), _LEAST_TIMEOUT_S)
                request.settings[f"{suite}.time_limit"] = limit_s
            else:
                request.changes.append(
                    f"timeout {request.entry.timeout:g} is not used, as other entries have none; "
                    "each case keeps Seatrial's own limit"
                )


def _merged(requests: list[Request]) -> dict[str, Any]:
    """A campaign has each setting once. An entry that does not get its own value is told so."""
    merged = {}
    for key in dict.fromkeys(key for x in requests for key in x.settings):
        asking = [x for x in requests if key in x.settings]
        values = [x.settings[key] for x in asking]
        if isinstance(values[0], list):
            value: Any = list(dict.fromkeys(item for items in values for item in items))
        elif ".batch_sizes." in key:
            value = min(values)  # The larger may not fit.
        else:
            value = values[0] if isinstance(values[0], str) else max(values)
        merged[key] = _written(key, value)
        for request, own in zip(asking, values, strict=True):
            is_met = {*own} == {*value} if isinstance(own, list) else own == value
            if not is_met and not key.endswith(_SHARED):
                was = listed({key: _written(key, own)})
                request.changes.append(f"{was} gives way to another entry's: {shown(merged[key])}")
                request.lacks += [own] if key.endswith(".device") else []
    batch_sizes = {key: size for key, size in merged.items() if ".batch_sizes." in key}
    if len(sizes := {*batch_sizes.values()}) == 1:
        merged = {key: value for key, value in merged.items() if key not in batch_sizes}
        merged["node.models.batch_size"] = sizes.pop()
    return merged


def _written(key: str, value: Any) -> Any:
    if key.endswith(("burn_in", "duration", "time_limit")):
        return f"{value} s"
    units = (("GiB", GIB), ("MiB", MIB)) if key.endswith("_size") else ()
    return next((f"{value // size} {unit}" for unit, size in units if not value % size), value)


def _nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in settings.items():
        *path, leaf = key.split(".")
        section = tree
        for name in path:
            section = section.setdefault(name, {})
        section[leaf] = value
    return tree


def _of_the_file(file: File) -> Iterator[str]:
    if file.superbench.monitor:
        yield "monitor is not used: Seatrial reads the sensors at its own rate"
    if others := file.others | file.superbench.others:
        yield f"ignored: {listed(others)}"


def _caveats(
    not_run: Mapping[str, str], in_part: Mapping[str, list[str]], changed: list[str]
) -> list[str]:
    parts = [f"{key} lacks {', '.join(lacks)}" for key, lacks in in_part.items()]
    starts = {
        "Not run, though the SuperBench file enables them:": ", ".join(not_run),
        "Run in part:": "; ".join(parts),
        "Run otherwise than in SuperBench, as the comments in the campaign file say:": (
            ", ".join(changed)
        ),
    }
    return [_printable(f"{start} {names}.") for start, names in starts.items() if names]
