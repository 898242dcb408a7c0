"""How much work each benchmark does at each scale. Planning reads this, so it imports no torch.

A pair of values is for a CPU and for a GPU, unless its comment says otherwise.
"""

from seatrial.core.config.units import GIB, MIB

GEMM_WARM_UPS = 5
GEMM_SIDES = {"full": (4096, 16384), "smoke": (1024, 8192)}
GEMM_CALLS = {"full": 20, "smoke": 10}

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

COLLECTIVE_WARM_UPS, COLLECTIVE_ITERATIONS = 5, 20
COLLECTIVE_LARGEST_BYTES = {"full": (64 * MIB, 8 * GIB), "smoke": (64 * 1024, 256 * MIB)}

PERFTEST_PROGRAMS = ("ib_write_bw", "ib_read_bw", "ib_send_bw")
PERFTEST_ITERATIONS = {"full": 20_000, "smoke": 200}
PERFTEST_SIZES = [2**power for power in range(1, 24)]
