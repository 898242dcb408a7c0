"""What has changed on purpose since the first release, so that all else can be held equal."""

import re

# Their methods have changed, so a run measures them again. docs/results.md lists them for users.
NEW_METHODS = {
    *(("node", name) for name in ("gemm-flops", "matmul", "gpu-copy-bw", "ib-loopback")),
    *(("time_to_train", name) for name in ("train", "throughput")),
}
# These have a new method too, but the same settings.
RETIMED = {("storage", name) for name in ("training", "checkpointing", "search")}
# `benchmarks: all` has gained the first three, and the search comes with nccl-bw across nodes.
ADDED = ("gpu-memory", "seeded-training", "llama-fsdp", "nccl-search")
# One run of checkpoints is a whole result, so its set sums up that run alone.
DROPPED = re.compile(r"llama3-.*-(run[2-5]|set)")


def comparable(specs):
    changes = {key: {"method": None, "settings": None} for key in NEW_METHODS}
    changes |= {key: {"method": None} for key in RETIMED}
    kept = (x for x in specs if x["benchmark"] not in ADDED and not DROPPED.fullmatch(x["case"]))
    return [x | changes.get((x["suite"], x["benchmark"]), {}) for x in kept]
