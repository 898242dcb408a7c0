"""Keep a node's state from one check to the next."""

import json
from pathlib import Path
from typing import Any

from seatrial.core.check.evidence import Evidence
from seatrial.core.check.options import Options
from seatrial.core.check.port_rules import recent_flaps
from seatrial.core.check.reading import FORMAT, Answers, assembled, node_name
from seatrial.core.errors import SeatrialError
from seatrial.core.files import write_whole

_START = b'{"seatrial_check_state": '
_MOST_BYTES = 2**24
_REMEMBERED = ("counts", "serial", "uuid")


def load(path: Path) -> dict[str, Any] | None:
    """None if it holds no state to compare with. It refuses a file that is not ours to replace."""
    if not path.exists() and not path.is_symlink():
        return None
    content = b"?"
    if path.is_file() and not path.is_symlink():
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES)
    if content and not content.startswith(_START):  # An empty one may be mktemp's.
        raise SeatrialError(
            f"{path} is not a state file of `seatrial check`, so it is left as it is. "
            "Give --state another name."
        )
    try:
        state: dict[str, Any] = json.loads(content)["seatrial_check_state"]
    except ValueError:  # A crash of the node cut it short.
        return None
    is_whole = isinstance(state, dict) and state.keys() == assembled(Answers()).keys()
    if not is_whole or state["format"] != FORMAT:
        return None
    if state["node"] != node_name():
        raise SeatrialError(
            f"{path} holds the state of {state['node']}. Give each node its own file, under /run."
        )
    return state


def save(path: Path, state: dict[str, Any], before: dict[str, Any] | None) -> None:
    content = {"seatrial_check_state": carried_on(state, before)}
    write_whole(path, json.dumps(content) + "\n", durable=False)


def carried_on(state: dict[str, Any], before: dict[str, Any] | None) -> dict[str, Any]:
    """The state for the next check to start from. It keeps what is unread now, or gone."""
    evidence, kept = Evidence(state, Options(), before), dict(state)
    old = evidence.same_boot or {}
    for kind, key, listing in (("gpus", "bus_id", "bus"), ("ports", "name", "ports")):
        parts = {x[key]: x | {"is_gone": evidence.was_read(listing)} for x in old.get(kind, ())}
        for part in (x for x in state[kind] if x.get("on_bus", True) or x[key] not in parts):
            earlier = evidence.earlier(kind, part)
            known = {x: earlier[x] for x in _REMEMBERED if x in earlier and not part.get(x)}
            flaps = {"flaps": recent_flaps(evidence, part)} if kind == "ports" else {}
            parts[part[key]] = part | known | flaps | {"best": evidence.best(kind, part)}
        kept[kind] = list(parts.values())
    if old and "last" not in (state["log"] or {}):
        kept["log"] = old["log"]
    return kept
