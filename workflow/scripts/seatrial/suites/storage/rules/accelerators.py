"""The accelerators that a checkpointing run may name, for v3.0's rule about their memory."""

ACCELERATOR_MEMORY_GB = {"a100": 80, "h100": 80, "b200": 180, "mi355": 288}
COUNTED_IN_V3 = ("b200", "mi355")  # the smaller first
