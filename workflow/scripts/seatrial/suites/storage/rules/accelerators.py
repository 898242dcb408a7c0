"""The accelerators that a checkpointing run may name, for v3.0's rule about their memory."""

_OF_MLPERF = {"a100": 80, "h100": 80, "b200": 180, "mi355": 288}
_OTHERS = {"a800": 80, "h200": 141, "h800": 80, "gh200": 96, "gb200": 186}
ACCELERATOR_MEMORY_GB = _OF_MLPERF | _OTHERS
COUNTED_IN_V3 = ("b200", "mi355")  # the smaller first
