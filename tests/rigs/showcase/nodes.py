"""What each node is made of, its own benchmarks, and the burn-in."""

from functools import partial

import numpy as np

from seatrial.core.burn_in import Errors
from seatrial.core.health import HealthWarning
from seatrial.core.plan import LOG, SPEC
from seatrial.core.result import Check, Outcome
from seatrial.core.seeded_training import trace_of
from seatrial.suites.node import sensors
from seatrial.suites.node.recorder import Recorder, outcome_of
from tests.rigs.burn_ins import HOUR, MadeUp, at
from tests.rigs.showcase.campaign import ALIVE, BURN_IN_S, FILE_SYSTEM, GPU_MODEL, GPUS, NODES

BUS_IDS = [f"0000:{bus}:00.0" for bus in ("19", "3b", "4c", "5d", "9b", "bb", "cb", "db")]
RAILS = ("mlx5_0/1", "mlx5_1/1")
_NARROW, _HOT = ("gpu07", "gpu21"), ("gpu11", "gpu12", "gpu13")
_HEAT, _POWER_CAP = 0x20, 0x4  # NVML's bits


def add_inventory(campaign):
    campaign.on_each("inventory/{}", "inventory", _survey)


def _survey(node):
    number = NODES.index(node) + 1
    gpus = [
        {"bus_id": bus_id, "model": GPU_MODEL, "memory_bytes": 80 * 2**30}
        | {"driver": "570.86.15" if node == "gpu29" else "580.65.06"}
        | {"uuid": f"GPU-00000000-0000-4000-8000-{number:06}{index:06}"}
        for index, bus_id in enumerate(BUS_IDS)
    ]
    ports = [
        {"name": name, "active": True, "has_link": True, "rate_gbps": 400.0}
        | {"link_layer": "InfiniBand", "bus_id": bus_id, "board_id": "MADEUP0000001"}
        for name, bus_id in zip(RAILS, ("0000:18:00.0", "0000:9a:00.0"), strict=True)
    ]
    cpu = {"model": "Example CPU (made up)", "architecture": "x86_64", "cores": 112, "threads": 224}
    details = {"cpu": cpu, "gpus": gpus, "rdma_ports": ports, "hostname": node, "memory_gib": 2048}
    details |= {"os": "Ubuntu 24.04.2 LTS", "kernel": "6.8.0-60-generic"}
    details |= {"tools": {"torch": "2.9.0"}, "mpi_library": "Open MPI 5.0.7"}
    details |= {"rails": {"taken": list(RAILS), "left_out": {}}, "file_system": FILE_SYSTEM}
    details["identity"] = {
        "node": {"serial": f"EXAMPLE-N{number:04}"},
        "gpus": {x: {"serial": f"EXAMPLE-G{number:03}{i}"} for i, x in enumerate(BUS_IDS)},
        "adapters": {
            rail.partition("/")[0]: {"serial": f"EXAMPLE-A{number:03}{i}", "firmware": "28.43.1014"}
            for i, rail in enumerate(RAILS)
        },
        "disks": {},
    }
    return Outcome(details=details)


def add_benchmarks(campaign):
    campaign.on_each("node/system-info-{}", "system-info", _system)
    for benchmark, record, suspects in (
        ("gemm-flops", _gemm, ["gpu03"]),
        ("mem-bw", _copies, _NARROW),
        ("gpu-burn", _burn, _HOT),
    ):
        measure = partial(_on_gpus, record, campaign)
        campaign.on_each(f"node/{benchmark}-{{}}", benchmark, measure, suspects)
    campaign.on_each("node/seeded-training-{}", "seeded-training", _seeded, ["gpu18", "gpu17"])


def _system(node):
    system = {"System": {"maker": "Example", "BIOS": "2.4.1", "IOMMU": "off"}}
    for index, bus_id in enumerate(BUS_IDS):
        lanes = 8 if node in _NARROW and index == 1 else 16
        facts = {"power limit (W)": 700, "PCIe width": str(lanes), "PCIe width, most": "16"}
        system[f"GPU {bus_id}"] = facts
    part = f"GPU {BUS_IDS[1]}"
    text = f"{part} has 8 of its 16 PCIe lanes."
    narrow = HealthWarning(node=node, part=part, text=text, remedy="reseat")
    return Outcome(details={"system": system}).with_health([narrow] if node in _NARROW else [])


def _on_gpus(record, campaign, node):
    recorders = [Recorder(node, gpu, {"device": GPU_MODEL}) for gpu in GPUS]
    for recorder, bus_id in zip(recorders, BUS_IDS, strict=True):
        recorder.details["bus_id"] = bus_id
        record(campaign, recorder)
    return outcome_of(recorders)


def _gemm(campaign, recorder):
    for precision, usual in (("fp32", 51_200), ("bf16", 742_000), ("fp8", 1_385_000)):
        rate = campaign.near(usual)
        if (recorder.label, precision) == ("gpu03 gpu5", "bf16"):
            rate = 649_700
        metric = "fp32_flops" if precision == "fp32" else f"{precision}_tc_flops"
        recorder.add(metric, rate, "GFLOP/s", "higher", precision=precision, side=16384)
    recorder.require_close("bf16 product", 3.1e-3, 2e-2)


def _copies(campaign, recorder):
    share = 0.5 if recorder.node in _NARROW and recorder.part == "gpu1" else 1
    for metric, usual in (("h2d_bw", 55.2 * share), ("d2h_bw", 54.6 * share), ("d2d_bw", 2890)):
        recorder.add(metric, campaign.near(usual), "GB/s", "higher", size_bytes=2**30)
    recorder.require(True, "the copy of h2d_bw is right", "0 words differ")


def _burn(campaign, recorder):
    is_hot = recorder.node in _HOT and recorder.part == "gpu6"
    times_s = np.arange(10) * 30 + 15.0
    course = 1 - (0.3 if is_hot else 0.02) * (1 - np.exp(-times_s / 90))
    rates = campaign.near(668_000) * course * campaign.random.normal(1, 0.003, len(course))
    conditions = {"precision": "fp16", "side": 8192, "seconds": 300}
    recorder.add("fp16_tc_flops", rates.mean(), "GFLOP/s", "higher", rates.round(), **conditions)
    recorder.details["sampled_at_s"] = times_s.tolist()
    heat, power = round(campaign.near(68, 0.03)), round(campaign.near(694))
    usual, hot = (
        sensors.Reading(heat, power, 1590, _POWER_CAP),
        sensors.Reading(89, 540, 1170, _HEAT),
    )
    sensors.record([usual] * 4 + [hot if is_hot else usual] * 16, recorder)


def _seeded(node):
    def trace(state):
        steps = ((10.4 - 0.2 * x, state if x >= 11 else b"right") for x in range(20))
        return trace_of(20, steps)

    traces = [trace(b"wrong" if (node, gpu) == ("gpu18", "gpu2") else b"right") for gpu in GPUS]
    devices = [
        {"part": gpu, "bus_id": bus_id, "trainings": [own.digest]}
        | {"stack": {"device": GPU_MODEL, "torch": "2.9.0"}}
        for gpu, bus_id, own in zip(GPUS, BUS_IDS, traces, strict=True)
    ]
    (recorder := Recorder(node)).add("step_time", 41.0, "ms", "lower", role="context")
    return Outcome(
        checks=(Check(name="the loss falls", evidence=traces[0].course),),
        measurements=tuple(recorder.measurements),
        details={"devices": devices, "traces": {x.digest: x.model_dump() for x in traces}},
    )


def add_burn_in(campaign):
    made = MadeUp(campaign.folder, asked_s=BURN_IN_S, gpus=8, points=12, scatter=0.002)
    made.nodes, made.devices = list(ALIVE), made.devices.model_copy(update={"model": GPU_MODEL})
    made.scale("products", 0.62, ["gpu23"], "gpu4", begin_s=2.3 * HOUR)
    made.run(2, pause_s=0)
    for hour, count in ((2, 14), (3, 380)):
        times = {"first": at((hour + 0.3) * HOUR), "last": at((hour + 0.9) * HOUR)}
        errors = Errors(node="gpu23", part="gpu4", counter="CRC errors", count=count, **times)
        made.run(pause_s=0, errors=[errors])
    for case in made.cases:
        (campaign.folder / case.spec.folder / SPEC).write_text(case.spec.text())
        (campaign.folder / case.spec.folder / LOG).write_text(
            "The segment ended (a made-up log).\n"
        )
    campaign.cases += made.cases
