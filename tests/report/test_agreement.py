"""Every output gives the same verdict, findings and caveats, and they are those planted."""

import re
from typing import NamedTuple

import pytest

from seatrial.cli.main import main
from seatrial.core.faults import Decision, append
from seatrial.core.result import now
from tests.rigs import outputs
from tests.rigs.fleets import FLOOR, edited, fleet, on_each, read_again, replan

WAIVER, REPAIR = 'Ticket <b>4711</b> & "R|M_A"', "GPU *3* replaced [ticket](4702)"
NOTE = "The fan's log is in `/var/log/fan`."


class Planted(NamedTuple):
    verdict: str
    findings: list[tuple[str, str]]  # each one's node and kind
    caveats: list[tuple[str, str]]  # each one's kind, and a part of its text


def _slow(folder, node, factor):
    """One GPU in gemm-flops, as two later readings confirm."""
    with edited(folder, case := f"node/gemm-flops-{node}") as result:
        result["measurements"][2]["value"] *= factor
    read_again(folder, case, 1, 1)


def _other_kernel(folder, node):
    with edited(folder, f"inventory/{node}") as result:
        result["details"]["kernel"] = "5.4"


NO_REFERENCE = "warning", "no reference figures"


def rejected(folder):
    fleet(folder, FLOOR)
    _slow(folder, "gpu0002", 0.5)
    _slow(folder, "gpu0005", 0.6)
    _other_kernel(folder, "gpu0003")
    slow = [(node, kind) for node in ("gpu0002", "gpu0005") for kind in ("criterion", "outlier")]
    return Planted(
        "reject", [*slow, ("gpu0003", "inventory")], [("warning", "gpu0003"), NO_REFERENCE]
    )


def accepted_with_exceptions(folder):
    fleet(folder, FLOOR)
    _slow(folder, "gpu0002", 0.5)
    _other_kernel(folder, "gpu0003")
    with edited(folder, "node/mem-bw-gpu0004") as result:
        result["warnings"] = [NOTE]
    repair = Decision(entry="retest", time=now(), user="op", reason=REPAIR, nodes=("gpu0006",))
    append(folder, repair)
    assert main(["waive", str(folder), "gpu0002", "--reason", WAIVER]) == 0
    caveats = [("waiver", WAIVER), ("repair", REPAIR), ("warning", "gpu0003"), NO_REFERENCE]
    return Planted("accept", [("gpu0003", "inventory")], [*caveats, ("note", "/var/log/fan")])


def unfinished(folder):
    fleet(folder, FLOOR)
    on_each(folder, "disk", [10, 10, 10, 5, 10, 10])
    read_again(folder, "node/disk-gpu0004", 1, 1)
    (folder / "node/mem-bw-gpu0001/result.json").unlink()
    replan(folder, excluded=["gpu0007"])
    return Planted("incomplete", [("gpu0004", "outlier")], [NO_REFERENCE])


def smoke(folder):
    fleet(folder, nodes=2, scale="smoke")
    return Planted("incomplete", [], [NO_REFERENCE])


@pytest.mark.parametrize("plant", [rejected, accepted_with_exceptions, unfinished, smoke])
def test_all_outputs_say_what_was_planted(plant, tmp_path, capsys):
    planted = plant(tmp_path)
    assert main(["report", str(tmp_path)]) == 0
    texts, code = {}, ["accept", "reject", "incomplete"].index(planted.verdict)
    for flags in ([], ["--json"]):
        capsys.readouterr()
        assert main(["verdict", str(tmp_path), *flags]) == code
        texts[" ".join(["verdict", *flags])] = capsys.readouterr().out
    texts |= {name: (tmp_path / name).read_text() for name in outputs.FILES}
    assert texts.pop("verdict --json") == texts["verdict.json"]

    # Only the ids and the caveats' whole texts are not planted, so they are taken from one output.
    listed = outputs.strict_json(texts["verdict.json"])["findings"]
    assert sorted((x["node"], x["kind"]) for x in listed) == sorted(planted.findings)
    nodes, caveats = (
        {x["id"]: x["node"] for x in listed},
        outputs.verdict_json(texts["verdict.json"]).caveats,
    )
    assert [kind for kind, _ in caveats] == [kind for kind, _ in planted.caveats]
    for (_, text), (_, part) in zip(caveats, planted.caveats, strict=True):
        assert part in text

    for name, read in (outputs.FILES | {"verdict": outputs.terminal}).items():
        said = read(texts[name])
        assert said.verdict == planted.verdict, name
        assert said.findings.keys() == nodes.keys(), name
        assert all(nodes[x] in text for x, text in said.findings.items()), name
        without_texts = [(kind, None) for kind, _ in caveats]
        assert said.caveats == (without_texts if name == "metrics.prom" else caveats), name
        if name != "report.html":  # Its scripts and styles may hold any word.
            is_labelled = re.search(r"\bsmoke\b", texts[name].replace(str(tmp_path), ""))
            assert bool(is_labelled) == (plant is smoke), name
