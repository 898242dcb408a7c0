"""Each finding's remedy, as an instruction to an operator."""

from seatrial.analysis.findings import Finding, Kind
from seatrial.core.health import Remedy

_INSTRUCTIONS: dict[Remedy, str] = {
    "watch": "No repair is needed yet. Watch whether it returns or grows.",
    "measure again": "Measure again before you repair anything.",
    "run nccl-search": "Run the benchmark `nccl-search`, which finds the part at fault.",
    "check the set-up": "Check the configuration and the software.",
    "check the cable": "Check the cable, its transceivers and the switch port.",
    "check cooling and power": "Check the cooling and the power supply.",
    "reseat": "Power the node off, and reseat the card and its riser.",
    "reset": "Reset the GPU, or reboot the node. Replace the GPU if the fault returns.",
    "reboot": "Reboot the node. Ask the vendor for a repair if the fault returns.",
    "replace": "Have the vendor replace the part.",
}
_LIKE_THE_OTHERS = "Set the node up like the others, or give it its own group in `cluster.groups`."
_BY_KIND: dict[tuple[Kind, Remedy], str] = {
    ("dead node", "reboot"): "Check the node's power and network, and reboot it.",
    ("short burn-in", "measure again"): "Bring the node back, and run the campaign again.",
    ("AU floor", "check the set-up"): "Check the file system, its network and its mount options.",
    ("client", "measure again"): "Measure again with more clients, or with idle ones.",
    ("invalid run", "check the set-up"): "Change the run's settings to meet the rules, and rerun.",
    ("inventory", "check the set-up"): _LIKE_THE_OTHERS,
    ("symptom", "check the set-up"): _LIKE_THE_OTHERS,
}


def instruction(finding: Finding) -> str:
    if text := _BY_KIND.get((finding.kind, finding.remedy)):
        return text
    if finding.remedy == "replace" and not (finding.part or finding.parts):
        return "Have the vendor repair or replace the node."
    is_of_gpus = all(part.startswith("gpu") for part in finding.parts or [finding.part])
    if finding.remedy == "reset" and not is_of_gpus:
        return (
            "Reset the node's GPUs, or reboot it. Ask the vendor for a repair if the fault returns."
        )
    return _INSTRUCTIONS[finding.remedy]
