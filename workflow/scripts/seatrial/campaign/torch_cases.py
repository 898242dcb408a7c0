"""The cases that a wrong build of torch rules out."""

from seatrial.campaign.suites import benchmark_of
from seatrial.core.plan import Case

# The preflight runs without the campaign's variables. With these, a rank may load another driver
# or another torch, and so has to judge for itself.
_CHANGE_THE_LIBRARIES = {"LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "HSA_OVERRIDE_GFX_VERSION"}


def needs_torch_on_gpus(case: Case) -> bool:
    """Inference is left out: it has runtimes of its own, and may be asked for on the CPU."""
    spec, benchmark = case.spec, benchmark_of(case.spec)
    if spec.suite == "inference" or _CHANGE_THE_LIBRARIES & spec.env.keys():
        return False
    modules = {*benchmark.requires, *(benchmark.imports(spec) if benchmark.imports else ())}
    return (benchmark.gpus or case.gpus) and "torch" in modules
