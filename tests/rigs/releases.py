"""What has changed on purpose since the first release, so that all else can be held equal."""

# Their methods have changed, so a run measures them again. docs/results.md lists them for users.
NEW_METHODS = {
    *(("node", name) for name in ("gemm-flops", "matmul", "gpu-copy-bw", "ib-loopback")),
    *(("time_to_train", name) for name in ("train", "throughput")),
}


def comparable(specs):
    """`benchmarks: all` has gained gpu-memory."""
    kept = (x for x in specs if x["benchmark"] != "gpu-memory")
    changed = {"method": None, "settings": None}
    return [x | changed if (x["suite"], x["benchmark"]) in NEW_METHODS else x for x in kept]
