"""SuperBench's hosts: a list, or an Ansible inventory as INI or YAML. It is read, never run."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seatrial.core.config.hosts import fold, parse_hosts
from seatrial.core.config.units import MIB
from seatrial.core.config.user_files import read_settings, read_text
from seatrial.core.errors import SeatrialError

_MOST_BYTES = MIB
_SSH_FLAGS = {"port": "-p", "private_key_file": "-i"}
_Variables = dict[str, str]


@dataclass(frozen=True)
class Inventory:
    hosts: tuple[str, ...] = ()
    login: _Variables = field(default_factory=dict)  # user, port and private_key_file
    ignored: tuple[str, ...] = ()

    def cluster(self) -> dict[str, Any]:
        """The campaign's section."""
        flags = [
            x for k, flag in _SSH_FLAGS.items() if k in self.login for x in (flag, self.login[k])
        ]
        keys = {"nodes": fold(self.hosts), "ssh_user": self.login.get("user"), "ssh_flags": flags}
        return {key: value for key, value in keys.items() if value}


def from_list(text: str) -> Inventory:
    if not (hosts := _expanded(text)):
        raise SeatrialError("no host is listed.")
    return Inventory(hosts)


def from_file(path: Path) -> Inventory:
    text = read_text(path, _MOST_BYTES, "hosts")
    if re.search(r"^\s*\"?hosts\"?\s*:", text, re.MULTILINE) or text.lstrip().startswith("{"):
        listed = list(_of_groups(read_settings(path), {}))
    else:
        listed = _of_ini(text)
    by_name: dict[str, _Variables] = {}
    for pattern, variables in listed:
        for name in _expanded(pattern):
            by_name.setdefault(name, {}).update(variables)
    hosts = {own.pop("host", name): own for name, own in by_name.items()}
    if not hosts:
        raise SeatrialError("no host is listed.")
    remote = [own for own in hosts.values() if own.pop("connection", "") != "local"]
    login, ignored = {}, []
    for key in dict.fromkeys(key for own in remote for key in own):
        values = {own.get(key) for own in remote}
        if key not in ("user", *_SSH_FLAGS):
            ignored.append(f"{key} is ignored")  # Its value may be a password.
        elif len(values) > 1:
            ignored.append(f"{key} differs between hosts; set it in ssh's own configuration")
        else:
            login[key] = str(values.pop())
    return Inventory(_expanded(" ".join(hosts)), login, tuple(ignored))


def _expanded(pattern: str) -> tuple[str, ...]:
    """Ansible writes a range as [01:64], and a port after a colon."""
    try:
        hosts = parse_hosts(re.sub(r"\[(\d+):(\d+)\]", r"[\1-\2]", pattern))
    except ValueError as error:
        raise SeatrialError(f"{error}.") from None
    for name, port in hosts.items():
        if port:
            raise SeatrialError(f"{name}:{port} has a port. Set it with ansible_port instead.")
    return tuple(hosts)


def _variables(pairs: Mapping[str, Any]) -> _Variables:
    """`ansible_ssh_user` is an older name of `ansible_user`, and likewise the others."""
    return {re.sub("^ansible_(ssh_)?", "", str(key)): str(value) for key, value in pairs.items()}


def _of_groups(groups: Any, inherited: _Variables) -> Iterator[tuple[str, _Variables]]:
    for group in map(_mapping, _mapping(groups).values()):
        shared = inherited | _variables(_mapping(group.get("vars")))
        for name, own in _mapping(group.get("hosts")).items():
            yield str(name), shared | _variables(_mapping(own))
        yield from _of_groups(group.get("children"), shared)


def _mapping(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping | None):
        raise SeatrialError("expected groups, hosts and variables as keys, each followed by ':'.")
    return value or {}


def _of_ini(text: str) -> list[tuple[str, _Variables]]:
    hosts: list[tuple[str, str, _Variables]] = []
    shared: dict[str, _Variables] = {}
    parents: dict[str, list[str]] = {}
    group, kind = "all", ""
    for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
        if not line or line.startswith(("#", ";")):
            continue
        if heading := re.fullmatch(r"\[([^]:\s]+)(?::(vars|children))?\]\s*(?:[#;].*)?", line):
            group, kind = heading[1], heading[2]
        elif kind == "children":
            parents.setdefault(line.split()[0], []).append(group)
        elif kind == "vars":
            key, _, value = (part.strip() for part in line.partition("="))
            shared.setdefault(group, {}).update(_variables({key: value.strip("'\"")}))
        else:
            try:
                name, *words = shlex.split(line, comments=True)
                hosts.append((name, group, _variables(dict(x.split("=", 1) for x in words))))
            except ValueError:
                raise SeatrialError(f"line {number} is not like `gpu01 key=value`.") from None
    return [(name, _inherited(group, shared, parents) | own) for name, group, own in hosts]


def _inherited(
    group: str, shared: Mapping[str, _Variables], parents: Mapping[str, list[str]]
) -> _Variables:
    """A group's variables beat those of its parents."""
    line = [group]
    for name in line:
        line += [parent for parent in parents.get(name, ()) if parent not in line]
    return {k: v for name in ("all", *reversed(line)) for k, v in shared.get(name, {}).items()}
