"""Each finding's remedy, as an instruction to an operator."""

from seatrial.analysis.findings import Finding, Kind
from seatrial.core.health import Remedy

_INSTRUCTIONS: dict[Remedy, str] = {
    "watch": "Watch whether it returns or grows. No repair is needed yet.",
    "measure again": "Measure again before you repair anything.",
    "run nccl-search": "Run the benchmark `nccl-search` to find the part at fault.",
    "check the set-up": "Check the set-up: the configuration, the drivers and the software.",
    "check the cable": "Check the cable, its transceivers and the switch port.",
    "check cooling and power": "Check cooling and power: the fans, the coolant and the supplies.",
    "reseat": "Reseat the card and its riser, with the node switched off.",
    "reset": "Reset the GPU, or reboot the node. Replace the GPU if the fault returns.",
    "reboot": "Reboot the node. Ask the vendor for a repair if the fault returns.",
    "replace": "Replace the part, or have the vendor do so.",
}
_LIKE_THE_OTHERS = "Set the node up like the others, or give it its own group in `cluster.groups`."
_BY_KIND: dict[tuple[Kind, Remedy], str] = {
    ("dead node", "reboot"): "Check the node's power and network, and reboot it.",
    ("short burn-in", "measure again"): "Bring the node back, and run the campaign again.",
    ("AU floor", "check the set-up"): (
        "Check the file system, its network and its mount options. If one read is slow but the "
        "servers are idle, raise `reader.read_threads`."
    ),
    ("client", "measure again"): "Measure again with more clients, or with idle ones.",
    ("reader setting", "check the set-up"): "Train with reader settings that hold the floor.",
    ("invalid run", "check the set-up"): "Correct what the rules object to, and run it again.",
    ("inventory", "check the set-up"): _LIKE_THE_OTHERS,
    ("symptom", "check the set-up"): _LIKE_THE_OTHERS,
}


def instruction(finding: Finding) -> str:
    if text := _BY_KIND.get((finding.kind, finding.remedy)):
        return text
    if finding.remedy == "replace" and not (finding.part or finding.parts):
        return "Replace the node, or have the vendor find the faulty part."
    is_of_gpus = all(part.startswith("gpu") for part in finding.parts or [finding.part])
    if finding.remedy == "reset" and not is_of_gpus:
        return (
            "Reset the node's GPUs, or reboot it. Ask the vendor for a repair if the fault returns."
        )
    return _INSTRUCTIONS[finding.remedy]
