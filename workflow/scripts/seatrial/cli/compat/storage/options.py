"""Parse a command line, with its --config-file and v3.0's defaults, into options."""

import argparse
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from seatrial.cli.compat.storage.command import Command, split
from seatrial.cli.compat.storage.config_file import from_file, site_defaults
from seatrial.cli.compat.storage.grammar_v3 import BENCHMARKS, NO_OBJECTS, SERIES
from seatrial.cli.compat.storage.history import last_run_had_v2s_form
from seatrial.cli.compat.storage.log import CommandError
from seatrial.cli.compat.storage.option import PROGRAM, REQUIRED, Option
from seatrial.core.config.settings import nearest

_TAKE_FLAGS = ("--mpi-params", "--container-flags")
_FOLDER_KEYS = {
    "data_dir": ("dataset.data_folder", "storage.storage_root"),
    "checkpoint_folder": ("checkpoint.checkpoint_folder", "storage.storage_root"),
}
_NOT_IN_CLOSED = {
    "loops": "each of its runs is a command of its own",
    "allow_invalid_params": "it would let a run break the rules",
} | {option.name: "v3.0 fixes how a closed run samples its hosts" for option in SERIES}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CommandError(f"{message}. See `{self.prog} --help`.")


def _parser(command: Command) -> _Parser:
    """It has no defaults, so that what was typed can be told apart."""
    parser = _Parser(f"{PROGRAM} {command.words}", description=command.about)
    if command.program in BENCHMARKS:
        parser.usage = f"%(prog)s {'[file] ' if command.division else ''}[options]"
    for option in command.options:
        more: dict[str, Any] = {"action": "store_true"} if option.default is False else option.more
        text = f"has no effect: {option.no_effect}" if option.no_effect else option.help
        if option.default is REQUIRED and not (command.subject and option.name == "model"):
            text += " (required)"
        if option.refused or _is_of_the_other_form(command, option.name):
            text = argparse.SUPPRESS
        unset = argparse.SUPPRESS if option.flag.startswith("-") else None
        parser.add_argument(*option.flags.split(), help=text, default=unset, **more)
    return parser


def _is_of_the_other_form(command: Command, name: str) -> bool:
    if not command.division:
        return command.program in BENCHMARKS and name in ("systemname", "quiet")
    is_ruled_out = command.division == "closed" and name in _NOT_IN_CLOSED
    return is_ruled_out or name in ("open", "closed", "file")


def _spelled_out(command: Command, arguments: Sequence[str]) -> Iterator[str]:
    """Keep v2.0's abbreviations unique, and a launcher's flags from being read as ours."""
    flags = {x for option in command.options for x in option.flags.split()}
    words = list(arguments)
    while words:
        flag, equals, value = words.pop(0).partition("=")
        begun = [x for x in command.older_flags if x.startswith(flag)]
        if flag not in flags and flag.startswith("-") and len(begun) == 1:
            flag = begun[0]
        if flag in _TAKE_FLAGS and not equals and words and words[0] not in flags:
            equals, value = "=", words.pop(0)
        yield flag + equals + value


def _typed(command: Command, arguments: Sequence[str]) -> dict[str, Any]:
    parser = _parser(command)
    found, others = parser.parse_known_args(list(_spelled_out(command, arguments)))
    for word in others:
        if command.program in BENCHMARKS and word.lower() in ("object", "s3", "daos"):
            raise CommandError(f"`{word}` is not supported: {NO_OBJECTS}.")
        if word.startswith("-"):
            flag = word.partition("=")[0]
            closest = nearest(flag, [x.flag for x in command.options if not x.refused] or ["-h"])
            parser.error(f"`{command.words}` has no option {flag}; the nearest is {closest}")
        if word.lower() != "file" or command.program not in BENCHMARKS:
            parser.error(f"'{word}' belongs to no option")
    return {name: value for name, value in vars(found).items() if value is not None}


def param_key(argument: str) -> str:
    key = argument.partition("=")[0].strip().lower()
    return key.lstrip("+").removeprefix("workload.")  # as in DLIO's overrides


def given_options(arguments: Sequence[str]) -> tuple[Command, dict[str, Any]]:
    """Typed, or in the --config-file. In v2.0 the file wins, and in v3.0 the command line."""
    command, rest = split(arguments)
    typed = _typed(command, rest)
    subject = "index_type" if command.program == "vectordb" else "model"
    if command.subject and typed[subject].lower() != command.subject:
        raise CommandError(f"The command names both {command.subject} and {typed[subject]}.")
    if not (path := typed.get("config_file")):
        return command, typed
    # A file that serves training too may have hosts or params, which vectordb refuses.
    usable = (x for x in command.options if not (x.refused and command.program == "vectordb"))
    filed = from_file(Path(path), {x.name: x for x in usable})
    weaker, stronger = (filed, typed) if command.division else (typed, filed)
    overridden = set(map(param_key, stronger.get("params", ())))
    kept = [x for x in weaker.get("params", ()) if param_key(x) not in overridden]
    params = {"params": [*stronger.get("params", ()), *kept]} if kept else {}
    return command, weaker | stronger | params


def parse(
    arguments: Sequence[str], overrides: Mapping[str, Any] | None = None
) -> argparse.Namespace:
    """`overrides` are those of `history rerun`. `sources` tells where each default came from."""
    command, given = given_options(arguments)
    options = {x.name: x for x in command.options}
    given |= overrides or {}
    defaults = {
        x: found for x, found in _defaults(command, options, given).items() if x not in given
    }
    given |= {name: value for name, (value, _) in defaults.items()}
    values = {name: option.default for name, option in options.items()} | given
    changed = [x for name, x in options.items() if values[name] != x.default]
    _check(command, values, changed)
    if missing := [x.flag for name, x in options.items() if values[name] is REQUIRED]:
        raise CommandError(f"{command.words} needs {', '.join(missing)}.")
    if "mpi_params" in values:
        values["mpi_params"] = " ".join(values["mpi_params"] or ()) or None
    is_search = command.division and command.name == "run-search"
    values |= {
        "program": command.program,
        "command": "run" if is_search else command.name or command.program,
        "dialect": "v3.0" if command.division else "v2.0",
        "division": command.division,
        "organization": None,
        "without_effect": {x.flag: x.no_effect for x in changed if x.no_effect},
        "sources": {name: source for name, (_, source) in defaults.items()},
    }
    return argparse.Namespace(**values)


def _defaults(
    command: Command, options: Mapping[str, Option], given: Mapping[str, Any]
) -> dict[str, tuple[Any, str]]:
    """v2.0's form reads no variable and no file of the user's.

    `reportgen` is the same in both forms, so it looks where the last run would have gone.
    """
    if command.division:
        names = set(options) - ({"checkpoint_folder"} if command.program == "training" else set())
    elif command.program == "reports" and not last_run_had_v2s_form():
        names = {"results_dir", "systemname"}
    elif command.program == "runs":  # Its --systemname is a filter.
        names = {"results_dir"}
    else:
        return {}
    keys = set(map(param_key, given.get("params", ())))
    names -= {name for name, (key, _) in _FOLDER_KEYS.items() if key in keys}
    return site_defaults({x: options[x] for x in names if not options[x].refused})


def _check(command: Command, values: Mapping[str, Any], changed: Collection[Option]) -> None:
    for option in changed:
        if option.refused:
            raise CommandError(f"{option.flag} is not supported: {option.refused}.")
        if command.division == "closed" and option.name in _NOT_IN_CLOSED:
            reason = _NOT_IN_CLOSED[option.name]
            raise CommandError(f"closed takes no {option.flag}: {reason}. Use open or whatif.")
    divisions = {x for x in ("open", "closed") if values.get(x)}
    if len(divisions) > 1:
        raise CommandError("Give either --open or --closed.")
    if command.division and (others := divisions - {command.division}):
        raise CommandError(f"--{others.pop()} contradicts `{command.division}`. Leave it out.")
    if command.program in BENCHMARKS and values["systemname"] and not command.division:
        raise CommandError(
            "--systemname names a folder of v3.0's results tree. Start the command with closed, "
            "open or whatif to use that tree."
        )
    if command.division and command.program != "vectordb" and command.name in ("datagen", "run"):
        name = "data_dir" if command.program == "training" else "checkpoint_folder"
        if not values[name] and set(map(param_key, values["params"])).isdisjoint(
            _FOLDER_KEYS[name]
        ):
            flag = name.replace("_", "-")
            raise CommandError(f"{command.words} needs --{flag}, or MLPSTORAGE_{name.upper()}.")
