"""How much work each benchmark does at each scale. Planning reads this, so it imports no torch.

A pair of values is for a CPU and for a GPU, unless its comment says otherwise.
"""

from seatrial.core.config.units import GIB, MIB

GEMM_SIDES = {"full": (4096, 16384), "smoke": (1024, 8192)}
# A burst and its warm-up each end at a count of products or at a time, whichever comes first.
GEMM_WARM_UPS, GEMM_WARM_UP_S = {"full": (5, 5), "smoke": (1, 5)}, 0.5
GEMM_CALLS, GEMM_BURST_S = {"full": (20, 20), "smoke": (5, 10)}, 1.0
GEMM_SUSTAINED_S = {"full": (10.0, 10.0), "smoke": (0.03, 0.5)}
GEMM_SETTLING = 0.2  # of that time, before it and off the clock


def gemm_side(precision: str, scale: str, *, is_gpu: bool, has_slow_fp64: bool) -> int:
    """By the kind of device and never by its speed, so that peers do the same work."""
    if precision == "fp64" and has_slow_fp64:
        return 4096  # A product of the full side would take a B300 seven seconds.
    # A smaller product of these would end before the CPU had launched one on every GPU.
    return GEMM_SIDES["full" if is_gpu and precision in ("fp8", "fp4") else scale][is_gpu]


OPERATOR_SECONDS = {"full": 1.0, "smoke": 0.02}  # for each shape

MATMUL_SIDES = 12288, 16000  # n and m, of (n × n)(n × m)
MATMUL_DIVISORS = {"full": (4, 1), "smoke": (16, 2)}  # of the sides
MATMUL_WARM_UPS = 10
MATMUL_STEPS = {"full": (20, 500), "smoke": (5, 20)}

LAUNCHES = {"full": 100_000, "smoke": 2000}

COPY_BYTES = 256 * MIB
COPY_LOOPS = {"full": (20, 100), "smoke": (3, 10)}  # warm-up and timed

STREAM_ARRAY_BYTES = {"full": 4 * GIB, "smoke": 256 * MIB}  # STREAM wants four times the caches.
STREAM_PASSES = {"full": 10, "smoke": 4}
STREAM_ARRAYS_MOVED = {"copy": 2, "scale": 2, "add": 3, "triad": 3}

MEMORY_SHARE = 0.9  # of a GPU's memory
MEMORY_CPU_BYTES = {"full": GIB, "smoke": 16 * MIB}
MEMORY_WALKS = {"full": 8, "smoke": 1}  # After eight, the walking bit has been everywhere.
# Torch splits an operation on more than 2 GiB into several kernels.
MEMORY_STREAM_BYTES = {"full": (256 * MIB, 2 * GIB), "smoke": (4 * MIB, 2 * GIB)}
MEMORY_STREAM_CALLS = {"full": (10, 100), "smoke": (3, 20)}

COLLECTIVE_WARM_UPS, COLLECTIVE_ITERATIONS = 5, 20
COLLECTIVE_LARGEST_BYTES = {"full": (64 * MIB, 8 * GIB), "smoke": (64 * 1024, 256 * MIB)}
