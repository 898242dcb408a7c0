"""A result's measurements by GPU."""


def by_gpu(result, parts, *, sensors=False):
    """A dict of values by metric for each of these parts, which must be all that have any."""
    found = {}
    for m in result.measurements:
        if m.part.startswith("gpu") and (m.role == "sensor") == sensors:
            found.setdefault(m.part, {})[m.metric] = m.value
    assert list(found) == parts
    return list(found.values())


def on_each(site, parts, name, **settings):
    return by_gpu(site.measure(site.node(name, **settings)), parts)


def by_precision(figures, prefix=""):
    """From the metrics of gemm-flops, as `sustained_bf16_tc_flops`."""
    own = (x for x in figures if x.startswith("sustained_") == bool(prefix))
    return {x.removeprefix(prefix).split("_")[0]: figures[x] for x in own}
