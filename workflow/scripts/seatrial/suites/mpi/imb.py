"""The arithmetic of the Intel MPI Benchmarks' method."""

from seatrial.core.units import MIB


def message_sizes(element_bytes: int, max_size_bytes: int) -> list[int]:
    """Nothing, then one element doubling."""
    doublings = (max_size_bytes // element_bytes).bit_length()
    return [0, *(element_bytes << power for power in range(doublings))]


def iterations(size_bytes: int) -> int:
    return max(1, min(1000, 40 * MIB // max(size_bytes, 1)))


def warm_up_iterations(timed: int) -> int:
    return max(timed // 10, min(10, timed))


def allreduce_bus_bandwidth(size_bytes: int, time_s: float, ranks: int) -> float:
    """In bytes a second, with nccl-tests' factor, which makes rank counts comparable."""
    return size_bytes / time_s * 2 * (ranks - 1) / ranks
