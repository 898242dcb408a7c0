"""ib-loopback: perftest's server and client on each compute rail, from host or GPU memory."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from seatrial.core.benchmark import Job
from seatrial.core.errors import SeatrialError
from seatrial.core.health import HealthWarning, Remedy
from seatrial.core.result import Check, Outcome
from seatrial.core.system import ports
from seatrial.core.system.rail_choice import (
    Choice,
    Port,
    choose,
    gpu_of_each,
    intended_gbps,
    missing_rails,
)
from seatrial.suites.node.programs.loopback import PROGRAMS, SIZES, Loopback, run_limit_s
from seatrial.suites.node.programs.perftest_gpu import GpuMemory, used_another_gpu
from seatrial.suites.node.programs.perftest_pair import Pair, PerftestError
from seatrial.suites.node.recorder import Recorder

_ROW = re.compile(r"\s*(\d+)\s+\d+\s+[\d.]+\s+([\d.]+)\s+[\d.]+\s*")  # its size and its average
# perftest's MB is 2^20 bytes; newer releases call it MiB.
_GB_PER_UNIT = {"Gb/sec": 1 / 8, "MB/sec": 2**20 / 1e9, "MiB/sec": 2**20 / 1e9}
_AMAZON = "1d0f:"
# The first EFA adapters only send, the next also read, and UC has no reads.
_NO_SUCH_VERB = re.compile(
    r"verb is not supported with this EFA device|SRD connection (not|only) possible in"
    r"|UC connection not possible in"
)
_LEAST_GPU_SHARE = 0.6  # A healthy path gives over 90%, and one through the CPU about half or less.
_GPUDIRECT_ADVICE = "Check ACS on the PCIe switches, the IOMMU, and nvidia-peermem or dma-buf."


def measure(job: Job) -> Outcome:
    loopback, scale = job.spec.settings_as(Loopback), job.spec.scale or "full"
    choice = choose(ports.rdma_ports(), loopback.rails)
    if missing := missing_rails(job.node, choice, ports.interfaces()):
        raise SeatrialError(missing)
    rails = [_Rail(job.node, port, loopback, scale) for port in choice.rails]
    for rail in rails:
        rail.judge_link(choice.rails, is_named=bool(loopback.rails))
    if not (active := [rail for rail in rails if rail.port["active"]]):
        return _outcome(rails, choice, f"{job.node} has no active RDMA port among its rails.")
    if not all(map(shutil.which, PROGRAMS)):
        return _outcome(rails, choice, f"perftest is not installed on {job.node}.")
    if loopback.memory == "host":
        for rail in active:
            rail.from_host()
    elif not (gpus := gpu_of_each(choice.rails)):
        return _outcome(rails, choice, f"{job.node} has no GPU.")
    elif reason := (memory := GpuMemory.of(min(gpus.values()))).why_unavailable(job.node):
        return _outcome(rails, choice, reason)
    else:
        for rail in active:
            rail.from_gpu(gpus[rail.name], memory)
    if all(rail.failure and not rail.recorder.measurements for rail in active):
        # A wrong GID index or too low a limit on locked memory does this, and no port is to blame.
        raise SeatrialError(active[0].failure + (" So did every other rail." if active[1:] else ""))
    return _outcome(rails, choice)


class _Rail:
    """The runs on one port. A failure ends them, and is recorded as that port's fault."""

    def __init__(self, node: str, port: Port, loopback: Loopback, scale: str) -> None:
        self.node, self.port, self.name, self.failure = node, port, str(port["name"]), ""
        self._prefix, gid_index = loopback.prefix, loopback.gid_index
        self._pair = pair = Pair(
            port=self.name,
            gid_index=ports.gid_index(self.name) if gid_index is None else gid_index,
            connection=loopback.connection or ("srd" if _AMAZON in port["pci_id"] else "rc"),
            iterations=loopback.iterations(scale),
            limit_s=run_limit_s(scale, port["rate_gbps"]),
        )
        self.recorder = Recorder(node, self.name, {"iterations": pair.iterations})
        if pair.connection != "rc":  # Stored results, which all used RC, have no such condition.
            self.recorder.conditions["connection"] = pair.connection
        self.recorder.details |= {"rate_gbps": port["rate_gbps"], "bus_id": port["bus_id"]}
        self.recorder.details |= {"gid_index": pair.gid_index, "connection": pair.connection}

    def fault(self, text: str, remedy: Remedy, *, is_fault: bool = True) -> None:
        self.recorder.health.append(
            HealthWarning(
                node=self.node, part=self.name, text=text, remedy=remedy, is_fault=is_fault
            )
        )

    def judge_link(self, rails: Sequence[Port], *, is_named: bool) -> None:
        """Loopback traffic stays inside the adapter, so its rate need not show a slow link."""
        active, rate_gbps = [x for x in rails if x["active"]], self.port["rate_gbps"]
        doubt = "" if is_named else " If it is no compute rail, set cluster.rails."
        if not self.port["active"]:
            # With no link at all, the node may have no RDMA network. The case is then not run.
            is_used = is_named or bool(active) or any(x["has_link"] for x in rails)
            text = f"{self.name} of {self.node} is down.{doubt}"
            self.fault(text, "check the cable", is_fault=is_used)
        elif rate_gbps < (fastest_gbps := max(x["rate_gbps"] for x in active)):
            text = f"{self.name} of {self.node} runs at {rate_gbps:g} Gb/s, and other rails at "
            is_fault = rate_gbps < intended_gbps(self.port, active)
            self.fault(f"{text}{fastest_gbps:g}.{doubt}", "check the cable", is_fault=is_fault)

    def from_host(self) -> None:
        try:
            self._record(self._pair)
        except PerftestError as error:
            self._fail(error)

    def from_gpu(self, gpu: str, memory: GpuMemory) -> None:
        """Host memory goes first, as only a port that works from there can show a GPU's fault."""
        self.recorder.details |= {"gpu": gpu, "gpu_distance": self.port["gpu_distance"]}
        if not (ways := memory.ways(gpu)):
            self._skip_gpu(f"GPU {gpu} is hidden from this job")
            return
        try:
            program, size_bytes, host_gb_s = self._control()
        except PerftestError as error:
            self._fail(error)
            return
        self.recorder.details["host_gb_s"] = host_gb_s
        try:
            pair = self._registered(ways, program, gpu)
            self._record(pair)
            self._compare(pair, program, size_bytes, host_gb_s)
        except PerftestError as error:
            if memory.is_to_blame(error.output) or used_another_gpu(error.output, gpu):
                self._skip_gpu(f"perftest cannot use GPU {gpu}. {error}")
            else:
                text = f"{self.name} of {self.node} works from host memory, but not from GPU {gpu}"
                self.fault(f"{text}. {_GPUDIRECT_ADVICE} {error}", "check the set-up")

    def _fail(self, error: PerftestError) -> None:
        self.failure = str(error)
        self.fault(f"On {self.node}, {error}", "check the set-up")

    def _skip_gpu(self, why: str) -> None:
        self.recorder.skip(f"{self.name} from GPU memory", why)
        self.recorder.details["untested"] = why

    def _rates(self, pair: Pair, program: str, size_bytes: int | None = None) -> dict[int, float]:
        """Empty if the adapter or the type of connection has no such verb."""
        try:
            output = pair.run(program, size_bytes)
        except PerftestError as error:
            if pair.connection == "rc" or not _NO_SUCH_VERB.search(error.output):
                raise
            self.recorder.skip(program, f"these adapters lack it over {pair.connection.upper()}")
            return {}
        rates = gb_per_s(output)
        expected = [size_bytes] if size_bytes else SIZES
        # perftest stops at the largest message that the adapter takes: 8 KiB for EFA's sends.
        if cap := re.search(r"Max (?:msg|RDMA request) size is (\d+)", output):
            expected = [size for size in expected if size <= int(cap[1])]
        if list(rates) != expected or not rates or not rates[max(rates)]:
            what = f"{program} gave {len(rates)} of {len(expected)} sizes on {self.name}"
            raise PerftestError(what, output)
        return rates

    def _record(self, pair: Pair) -> None:
        for program in PROGRAMS:
            if rates := self._rates(pair, program):
                name = f"{program} ran on {self.recorder.label}"
                self.recorder.checks.append(Check(name=name, evidence=f"all {len(rates)} sizes"))
            for size, rate in rates.items():
                if rate:  # perftest prints two decimals, so the smallest sizes may show as 0.
                    metric = f"{self._prefix}{program}_{size}"
                    self.recorder.add(
                        metric, rate, "GB/s", "higher", operation=program, size_bytes=size
                    )

    def _control(self) -> tuple[str, int, float]:
        """The first verb that the adapter has, its largest size, and its rate from host memory."""
        for program in PROGRAMS:
            if rates := self._rates(self._pair, program):
                return program, max(rates), rates[max(rates)]
        raise PerftestError(f"perftest has no verb for {self.name}")

    def _registered(self, ways: dict[str, tuple[str, ...]], program: str, gpu: str) -> Pair:
        """With the first way that moves a message. If none does, the last one's error stands."""
        errors = []
        for way, flags in ways.items():
            pair = replace(self._pair, gpu_flags=flags)
            try:
                output = replace(pair, limit_s=run_limit_s("smoke", 0)).run(program, 4096)
            except PerftestError as error:
                errors.append(error)
                continue
            if used_another_gpu(output, gpu):
                raise PerftestError("ROCm numbers the GPUs in another order than expected", output)
            self.recorder.details["registration"] = way
            return pair
        raise errors[-1]

    def _compare(self, pair: Pair, program: str, size_bytes: int, host_gb_s: float) -> None:
        """A slow reading is taken twice more, and the median counts."""
        metric = f"{self._prefix}{program}_{size_bytes}"
        readings = [x.value for x in self.recorder.measurements if x.metric == metric] or [0.0]
        if readings[0] < _LEAST_GPU_SHARE * host_gb_s:
            readings += [self._rates(pair, program, size_bytes)[size_bytes] for _ in range(2)]
        share = median(readings) / host_gb_s
        samples = (100 * reading / host_gb_s for reading in readings)
        self.recorder.add("gpu_share_of_host", 100 * share, "%", "higher", samples, "detail")
        if share < _LEAST_GPU_SHARE:
            gpu, is_direct = self.recorder.details["gpu"], self.port["gpu_distance"] == "switch"
            self.fault(
                f"GPUDirect is slow on {self.name} of {self.node}: {8 * median(readings):.0f} Gb/s "
                f"from GPU {gpu}, and {8 * host_gb_s:.0f} Gb/s from host memory. "
                + (_GPUDIRECT_ADVICE if is_direct else "They share no PCIe switch."),
                "check the set-up",
                is_fault=is_direct,  # Through a CPU's root ports, that can be all there is.
            )


def _outcome(rails: Sequence[_Rail], choice: Choice, why_not: str = "") -> Outcome:
    """Even a case that is not run names the rails that are down."""
    recorders = [rail.recorder for rail in rails]
    measurements = tuple(x for recorder in recorders for x in recorder.measurements)
    not_run = list(dict.fromkeys(x for recorder in recorders for x in recorder.not_run))
    for rail in rails if measurements else ():
        if why := rail.recorder.details.get("untested"):
            text = f"{rail.name} of {rail.node} was not measured from GPU memory: {why}"
            rail.fault(text, "check the set-up")  # Or the other rails would meet its criteria.
    health = tuple(x for recorder in recorders for x in recorder.health)
    warnings = tuple(x.text for x in health)
    return Outcome(
        status="measured" if measurements else "not run",
        reason="" if measurements else why_not or " ".join([*not_run[:1], *warnings[:1]]),
        checks=tuple(x for recorder in recorders for x in recorder.checks),
        warnings=warnings,
        health=health,
        measurements=measurements,
        details={
            "not_run": not_run,
            "parts": {recorder.label: recorder.details for recorder in recorders},
            "rails": choice.summary(),
        },
    )


def gb_per_s(output: str) -> dict[int, float]:
    """The average at each size, converted from the header's unit. A size's first row counts."""
    rates: dict[int, float] = {}
    factor = None
    for line in output.splitlines():
        if header := re.search(r"BW average\[(.*?)\]", line):
            if (factor := _GB_PER_UNIT.get(header[1])) is None:
                raise SeatrialError(f"perftest reports in {header[1]}, which is not a known unit.")
        elif factor and (row := _ROW.fullmatch(line)):
            rates.setdefault(int(row[1]), float(row[2]) * factor)
    return rates
