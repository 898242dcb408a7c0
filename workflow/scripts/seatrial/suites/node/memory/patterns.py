"""gpu-memory: patterns over most of each GPU's memory, and STREAM's rates."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import torch

from seatrial.core.benchmark import Job
from seatrial.core.config.units import GIB, MIB, counted, format_bytes
from seatrial.core.errors import SeatrialError
from seatrial.core.result import Outcome
from seatrial.core.system import machine
from seatrial.core.system.devices import Device
from seatrial.suites.node import work
from seatrial.suites.node.in_step import InStep
from seatrial.suites.node.load import Loader
from seatrial.suites.node.memory import gpu_stream
from seatrial.suites.node.per_device import all_devices
from seatrial.suites.node.recorder import Recorder
from seatrial.suites.node.specs import Load

_WORD_BYTES = 8
_PAGE_BYTES = 2 * MIB  # Torch takes a GPU's memory in multiples of this.
_CHUNKS = 128  # or more, so that the scratch space for one is small
_LEAST_SHARE = 0.8  # A driver and a context never hold a fifth of a GPU's memory.
_EACH_BYTE = 0x0101010101010101


class Pattern(NamedTuple):
    name: str
    fill: Callable[[torch.Tensor, int], object]  # takes some words, and the index of the first


class Memory(NamedTuple):
    total_bytes: int
    wanted_bytes: int
    is_own: bool  # False for a CPU, and for a GPU that shares the host's memory


def _address(words: torch.Tensor, first: int) -> None:
    """No two words are equal, so two addresses that reach one cell show."""
    torch.arange(first, first + len(words), out=words).mul_(_WORD_BYTES)


def _random(words: torch.Tensor, first: int) -> None:
    words.random_(-(2**63), None, generator=torch.Generator(words.device).manual_seed(first))


def _walking(shift: int, words: torch.Tensor, first: int) -> None:
    """One bit of each byte is set, and in the next word the next one."""
    bits = (torch.arange(8, device=words.device) + shift) % 8
    words.view(-1, 8).copy_(torch.full_like(bits, _EACH_BYTE) << bits)


def _inverted(pattern: Pattern, words: torch.Tensor, first: int) -> None:
    pattern.fill(words, first)
    words.bitwise_not_()


def patterns(walks: int) -> Iterator[Pattern]:
    """Each is followed by its inverse, so that every bit has to hold both values."""
    walking = (Pattern(f"walking bit {x}", partial(_walking, x)) for x in range(walks))
    for pattern in (Pattern("address", _address), *walking, Pattern("random", _random)):
        yield pattern
        yield Pattern(f"inverted {pattern.name}", partial(_inverted, pattern))


def placed(chunks: Sequence[torch.Tensor], first: int = 0) -> Iterator[tuple[torch.Tensor, int]]:
    """Each chunk with the index of its first word."""
    for chunk in chunks:
        yield chunk, first
        first += len(chunk)


def write(pattern: Pattern, chunks: Sequence[torch.Tensor]) -> None:
    for chunk, first in placed(chunks):
        pattern.fill(chunk, first)


def differences(
    pattern: Pattern, chunks: Sequence[torch.Tensor], scratch: torch.Tensor, start: int = 0
) -> str:
    """What is read back wrongly, in words, or nothing. `start` is the index of the first word."""
    count, earliest = 0, ""
    for chunk, first in placed(chunks, start):
        pattern.fill(expected := scratch[: len(chunk)], first)
        # The bits that differ, from a single reading, as a second one might be right.
        flipped = expected.bitwise_xor_(chunk)
        if not flipped.any():
            continue
        is_wrong = flipped.ne(0).view(torch.uint8)
        count += sum(int(piece.sum()) for piece in is_wrong.chunk(16))  # A sum widens its input.
        if not earliest:
            index = int(is_wrong.argmax())
            offset, bits = (first + index) * _WORD_BYTES, int(flipped[index]) % 2**64
            earliest = f"the first at offset {offset:#x}, in bits {bits:#018x}"
    words = counted(count, "word")
    return f"The pattern '{pattern.name}' is wrong in {words}, {earliest}." if count else ""


def measure(job: Job) -> Outcome:
    run = partial(_measure_on, job.spec.scale or "full")
    return all_devices(job, run, is_at_once=job.spec.settings_as(Load).at_once)


def _measure_on(scale: str, device: Device, recorder: Recorder, step: InStep) -> None:
    """The patterns come first, as they say whether another program holds the memory."""
    memory = memory_of(device, scale)
    _test(device, recorder, step, memory, work.MEMORY_WALKS[scale])
    array_bytes = min(work.MEMORY_STREAM_BYTES[scale][device.is_gpu], memory.wanted_bytes // 4)
    calls = work.MEMORY_STREAM_CALLS[scale][device.is_gpu]
    gpu_stream.measure_rates(Loader(device, recorder, step), _power_of_two(array_bytes), calls)


def memory_of(device: Device, scale: str) -> Memory:
    if not device.is_gpu:
        return Memory(machine.memory_bytes(), work.MEMORY_CPU_BYTES[scale], is_own=False)
    facts = torch.cuda.get_device_properties(device.handle)
    if facts.is_integrated:  # Taking nine tenths would have the kernel kill programs.
        share_bytes = machine.available_bytes() // 2 // torch.cuda.device_count()
        return Memory(facts.total_memory, min(share_bytes, facts.total_memory // 2), is_own=False)
    return Memory(facts.total_memory, int(work.MEMORY_SHARE * facts.total_memory), is_own=True)


def _power_of_two(most: int) -> int:
    return 1 << (most.bit_length() - 1)


def allocate(device: Device, wanted_bytes: int) -> tuple[list[torch.Tensor], torch.Tensor]:
    """As many chunks as fit, and scratch space. A kernel's 32-bit index spans any of them."""
    chunk_bytes = min(max(_power_of_two(wanted_bytes // _CHUNKS), _PAGE_BYTES), GIB)
    wanted_bytes += -wanted_bytes % _PAGE_BYTES

    def words(size_bytes: int) -> torch.Tensor:
        return torch.empty(size_bytes // _WORD_BYTES, dtype=torch.int64, device=device.handle)

    scratch, chunks = words(chunk_bytes), []
    # Held only meanwhile, to leave room for the kernels' code and for counting wrong words.
    spare = words(2 * chunk_bytes)
    with suppress(torch.OutOfMemoryError):
        for start in range(0, wanted_bytes, chunk_bytes):
            chunks.append(words(min(chunk_bytes, wanted_bytes - start)))
    del spare
    torch.cuda.empty_cache()
    return chunks, scratch


def _test(device: Device, recorder: Recorder, step: InStep, memory: Memory, walks: int) -> None:
    chunks, scratch = allocate(device, memory.wanted_bytes)
    tested_bytes = sum(chunk.nbytes for chunk in chunks)
    listed, wrong = list(patterns(walks)), ""
    for pattern in listed:
        step.raise_if_stopped()
        write(pattern, chunks)  # All of it first, so that no cache answers, and aliases collide.
        if wrong := differences(pattern, chunks, scratch):
            wrong += f" The GPU is at {device.bus_id}." if device.bus_id else ""
            break
    evidence = wrong or f"{len(listed)} patterns over {format_bytes(tested_bytes)}"
    recorder.verify(not wrong, "the memory holds its patterns", evidence)
    _record_coverage(recorder, memory, tested_bytes)
    del chunks, scratch
    torch.cuda.empty_cache()


def _record_coverage(recorder: Recorder, memory: Memory, tested_bytes: int) -> None:
    share = tested_bytes / memory.total_bytes
    recorder.add("coverage", 100 * share, "%", "higher", role="context")
    recorder.details["memory"] = {"tested_bytes": tested_bytes, "total_bytes": memory.total_bytes}
    text = f"Only {share:.1%} of the memory of {recorder.part} of {recorder.node} was tested."
    if not memory.is_own:
        recorder.warnings.append(f"{text} It is the host's memory.")
    elif share < _LEAST_SHARE:
        raise SeatrialError(f"{text} Another program holds the rest; end it, and run this again.")
    elif tested_bytes < memory.wanted_bytes:
        recorder.warn_of_hardware(f"{text} Another program may be using it.", "check the set-up")
