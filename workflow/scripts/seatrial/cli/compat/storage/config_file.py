"""Options from elsewhere than the command line: --config-file, variables, the user's own file."""

import argparse
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from seatrial.cli.compat.storage.command import ALL_COMMANDS
from seatrial.cli.compat.storage.grammar_v3 import ALIASES
from seatrial.cli.compat.storage.log import CommandError, log
from seatrial.cli.compat.storage.option import Option, name_of
from seatrial.cli.compat.storage.results_dir import config_path, user_config
from seatrial.core.config.settings import with_valid_keys
from seatrial.core.config.user_files import read_settings
from seatrial.core.errors import SeatrialError, explain
from seatrial.suites.storage.params import flattened

_SWITCHED = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_VARIABLES = ("results_dir", "systemname", "data_dir", "checkpoint_folder")
# They describe the site. The file may not choose a workload, or a forgotten line would change runs.
_USER_KEYS = (
    *_VARIABLES,
    *("hosts", "exec_type", "mpi_bin", "mpi_btl", "mpi_params", "oversubscribe"),
    *("allow_run_as_root", "dlio_bin_path", "color", "stream_log_level"),
)
_NAMES = {
    option.name
    for commands in ALL_COMMANDS.values()
    for _, options in commands.values()
    for option in options
    if any(x.name == "config_file" for x in options)
}
# One file may serve several commands, so another option's name is no alias here.
_ALIASES = {name_of(flags.split()[0]): name for name, flags in ALIASES.items()}
_ALIASES = {alias: name for alias, name in _ALIASES.items() if alias not in _NAMES}


def from_file(path: Path, options: Mapping[str, Option]) -> dict[str, Any]:
    by_key = {alias: options[name] for alias, name in _ALIASES.items() if name in options}
    by_key |= options
    try:
        pairs = ((name_of(str(key)), value) for key, value in read_settings(path).items())
        content = with_valid_keys(pairs, sorted({*_NAMES, *_ALIASES}))
        if unused := sorted(content.keys() - by_key.keys()):
            log.warning(f"Warning: this command has no use for {', '.join(unused)} in {path}.")
        used = [(by_key[key], value) for key, value in content.items() if key in by_key]
        return {option.name: _value(option, value) for option, value in used}
    except (SeatrialError, OSError) as error:
        raise CommandError(explain(error)) from None
    except ValueError as error:
        raise CommandError(f"{path}: {error}") from None


def site_defaults(options: Mapping[str, Option]) -> dict[str, tuple[Any, str]]:
    """v3.0's: each value with its source, which is a variable or else the user's own file."""
    keys, path = user_config()[1], str(config_path())
    if others := sorted(str(key) for key in keys if key not in _USER_KEYS):
        log.warning(f"Warning: {', '.join(others)} in {path} has no effect. Give it as an option.")
    found = {key: (keys[key], path) for key in _USER_KEYS if keys.get(key) is not None}
    for name in _VARIABLES:
        if value := os.environ.get(variable := f"MLPSTORAGE_{name.upper()}"):
            found[name] = (value, variable)
    defaults = {}
    for name, (value, source) in found.items():
        if name in options:
            try:
                as_typed = value if isinstance(value, list | dict) else str(value)
                defaults[name] = (_value(options[name], as_typed), source)
            except ValueError as error:
                raise CommandError(f"{source}: {error}") from None
    return defaults


def _value(option: Option, value: Any) -> Any:
    if isinstance(option.default, tuple) or "nargs" in option.more:
        return list(_items(value))
    if not isinstance(value, str):
        raise ValueError(f"{option.name}: expected one value")
    if option.default is False:
        if value.lower() not in _SWITCHED:
            raise ValueError(f"{option.name}: expected true or false, not '{value}'")
        return _SWITCHED[value.lower()]
    try:
        return option.more.get("type", str)(value)
    except argparse.ArgumentTypeError as error:
        raise ValueError(f"{option.name}: {error}") from None


def _items(value: Any) -> Iterator[str]:
    """mlpstorage's own files hold `params` as a mapping, or as a list of lists."""
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, Mapping):
            yield from (f"{key}={inner}" for key, inner in flattened(item) if inner is not None)
        else:
            yield from (str(x) for x in (item if isinstance(item, list) else [item]) if x)
