"""Lists what a user may type: commands, flags, campaign keys, rules and targets.

To store a release's list, run this file with that release's Python:

    python tests/releases/interface.py CHECKOUT > tests/releases/interface-VERSION.json
"""

import argparse
import contextlib
import io
import itertools
import json
import subprocess
import sys
from pathlib import Path
from unittest import mock

from seatrial.cli.compat.storage.command import ALL_COMMANDS, split
from seatrial.cli.compat.storage.log import CommandError
from seatrial.cli.main import main


def _parser_of(words):
    """The parser that answers `seatrial WORDS --help`."""
    with (
        mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help,
        contextlib.suppress(SystemExit),
    ):
        main([*words, "--help"])
    return print_help.call_args.args[0]


def commands(*words):
    """For each command, its flags and positional arguments, with their arity and their choices."""
    if words[:1] == ("storage",) and (below := _storage_words_after(*words[1:])):
        return _storage_group(words, below)
    arguments, positions = set(), itertools.count(1)
    found = {" ".join(["seatrial", *words]): arguments}
    for action in _parser_of(words)._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name in action.choices:
                found |= commands(*words, name)
            continue
        if action.help == argparse.SUPPRESS and words[:1] == ("storage",):
            continue  # It is there only to be refused.
        arity = {0: "", None: "=VALUE"}.get(action.nargs, f"=VALUE{action.nargs}")
        for name in action.option_strings or [f"#{next(positions)}"]:
            arguments |= {name + arity, *(f"{name}={choice}" for choice in action.choices or ())}
    return found


def _storage_words_after(program=None, command=None):
    names = ALL_COMMANDS[program] if program else ALL_COMMANDS
    return [] if command else [name for name in names if name]


def _storage_group(words, below):
    """`seatrial storage` has a parser for each whole command only, so its groups are tried."""
    found = {}
    for name in below:
        found |= commands(*words, name)
    first = next(group for group in found if len(group.split()) == 4)
    rest = first.split()[1 + len(words) :]
    taken = {x for x in found[first] if _is_taken_before(words[1:], x, rest)}
    taken |= {x for x in ("-h", "--help", "--version") if _exit_code([*words, x]) == 0}
    return found | {" ".join(["seatrial", *words]): taken}


def _is_taken_before(words, argument, rest):
    typed = argument.split("=")
    if typed[0] in ("-h", "--help"):
        return False
    try:
        return split([*words, *typed, *rest])[1] == typed
    except CommandError:
        return False


def _exit_code(words):
    with contextlib.redirect_stdout(io.StringIO()):
        try:
            return main(words)
        except SystemExit as stop:
            return stop.code


def campaign_keys():
    """For each section of a campaign file, its keys and their choices."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        main(["schema"])
    schema, found = json.loads(printed.getvalue()), {}

    def walk(node, path):
        if "$ref" in node:
            walk(schema["$defs"][node["$ref"].rpartition("/")[2]], path)
        for inner in [*node.get("anyOf", ()), node.get("items"), node.get("additionalProperties")]:
            if isinstance(inner, dict):
                walk(inner, path)
        for choice in node.get("enum", ()):
            found[".".join(path[:-1])].add(f"{path[-1]}={choice}")
        for key, inner in node.get("properties", {}).items():
            found.setdefault(".".join(path), set()).add(key)
            walk(inner, [*path, key])

    walk(schema, ["campaign"])
    return found


def rules(checkout):
    """Snakemake's rules, and the targets: those that may be asked for by name."""
    snakemake = [sys.executable, "-m", "snakemake", "--snakefile", checkout / "Snakefile"]
    found = {}
    for kind, flag in (("rules", "--list-rules"), ("targets", "--list-target-rules")):
        command = [*snakemake, "--profile", checkout / "local", flag]
        lines = subprocess.check_output(command, text=True).splitlines()
        found[kind] = {line.split()[0] for line in lines}
    return found


if __name__ == "__main__":
    listed = {"commands": commands(), "keys": campaign_keys(), "rules": rules(Path(sys.argv[1]))}
    print(json.dumps(listed, indent=1, default=lambda names: " ".join(sorted(names))))
