"""MPI's sweeps, the links, the collectives with their search, and the sharded training."""

from functools import partial

from seatrial.core.collective_search import Conclusion, Layout, Reading, Round
from seatrial.core.config.hosts import groups
from seatrial.core.result import Outcome
from seatrial.suites.mpi import measure, tables
from seatrial.suites.mpi.links import diagnosis, pairs, rounds
from seatrial.suites.mpi.recipes import RECIPES
from seatrial.suites.mpi.rows import row_of
from seatrial.suites.mpi.specs import Links
from seatrial.suites.node.recorder import Recorder, outcome_of
from seatrial.suites.node.search import outcome as search_outcome
from seatrial.suites.node.search.journal import Journal
from seatrial.suites.node.search.strategy import next_step
from tests.rigs.showcase.campaign import ALIVE, BEGAN, GPU_MODEL, GPUS, RACKS
from tests.rigs.showcase.nodes import RAILS

_SLOW_NODE, _SLOW_LINK = "gpu26", {"gpu09", "gpu20"}
_PLACED = {"engine": "native", "library": "Open MPI 5.0.7", "transport": "RDMA", "binding": "core"}


def add_mpi(campaign):
    for benchmark, count, suffix, changes, slower in (
        ("imb-pingpong", 2, "", {}, 1),
        ("imb-pingpong", 2, "-python", {"engine": "python"}, 1.4),
        ("imb-pingpong", 2, "-mpich", {"library": "MPICH 4.3.0"}, 1.15),
        *(("imb-allreduce", count, "", {}, count**0.5) for count in (2, 8, 24)),
    ):
        sweep = partial(_sweep, campaign, RECIPES[benchmark], count, changes, slower)
        campaign.add(f"mpi/{benchmark}-{count}x1{suffix}", benchmark, ALIVE[:count], sweep)
    campaign.add("mpi/links", "links", ALIVE, partial(_links, campaign), seconds=600)


def _sweep(campaign, recipe, count, changes, slower):
    rows = []
    for size in (4**power for power in range(1, 12)):
        time_s = (1.7e-6 * slower + size / 46e9 * slower**0.3) * recipe.operation.messages
        totals_s = [100 * campaign.near(time_s, 0.01) for _ in range(count)]
        each_s = time_s * campaign.random.lognormal(0, 0.03, 100)
        rows.append(row_of(recipe, size, totals_s, each_s.tolist()))
    shared = _PLACED | {"buffers": "host", "type": "float32", "nodes": count, "ranks": count}
    return Outcome(
        measurements=tuple(m for x in rows for m in measure._of_row(recipe, x, shared | changes)),
        details={"iterations": {x.size_bytes: 100 for x in rows}}
        | {"csv": tables.csv_text(recipe, rows)},
    )


def _links(campaign):
    def read(rail, pair):
        ends = {ALIVE[index] for index in pair}
        share = 0.24 if rail == RAILS[0] and ends == _SLOW_LINK else 1
        share *= 0.5 if rail == RAILS[1] and _SLOW_NODE in ends else 1
        latency_s = 1.7e-6 if pair[0] // 8 == pair[1] // 8 else 2.3e-6
        return diagnosis.Reading(campaign.near(latency_s), campaign.near(48.6e9 * share))

    links = Links.model_construct(size_bytes=2**22)
    measurements, findings, rails = [], [], []
    for rail in RAILS:
        found = diagnosis.Diagnosis(len(ALIVE), lambda own, x=rail: [read(x, y) for y in own])
        found.survey(schedule := list(rounds.of(len(ALIVE), "all-pairs")))
        found.judge()
        measurements += pairs._medians(found, ALIVE, rail, links, _PLACED)
        findings += [pairs._finding(culprit, ALIVE, rail) for culprit in found.culprits]
        rails.append(
            {"name": rail, "nodes": ALIVE, "rounds": len(schedule), "suspects_untried": 0}
            | {"suspects_cleared": found.cleared, "pairs": pairs._pairs_text(found)}
        )
    return Outcome(measurements=tuple(measurements), details={"findings": findings, "rails": rails})


def add_collectives(campaign):
    campaign.on_each("node/nccl-bw-{}", "nccl-bw", partial(_all_reduce, campaign))
    campaign.add("node/nccl-search", "nccl-search", ALIVE, partial(_search, campaign), seconds=900)
    campaign.on_each("node/llama-fsdp-{}", "llama-fsdp", lambda x: _train(campaign, [x]))
    for label, nodes in groups(ALIVE[:24], 8).items():
        train = partial(_train, campaign, nodes)
        campaign.add(f"node/llama-fsdp-{label}", "llama-fsdp", nodes, train)


def _all_reduce(campaign, node):
    recorder = Recorder(node, "", {"device": GPU_MODEL, "ranks": 8, "nodes": 1})
    for size in (16**power for power in range(3, 9)):
        rate = campaign.near(size / (3e-5 + size / 272e9) / 1e9 * 1.75)
        conditions = {"operation": "allreduce", "size_bytes": size}
        recorder.add(f"allreduce_{size}_busbw", rate, "GB/s", "higher", **conditions)
    return outcome_of([recorder])


def _search(campaign):
    def read(test):
        rate = (48 if test.rail else 96) if test.nodes[1:] else 470
        is_slow = _SLOW_NODE in test.nodes and test.nodes[1:] and test.rail != RAILS[0]
        return Reading(test=test, rate=campaign.near(rate * (0.5 if is_slow else 1)))

    racks = {name: tuple(x for x in nodes if x in ALIVE) for name, nodes in RACKS.items()}
    layout, done = Layout(nodes=ALIVE, racks=racks, rails=RAILS), []
    while not isinstance(step := next_step(layout, done), Conclusion):
        done.append(Round(readings=tuple(map(read, step))))
    journal = Journal(
        spec="", fingerprints={}, started=BEGAN, layout=layout, rounds=tuple(done),
        transports={"NET/IB": ALIVE},
    )  # fmt: skip
    return search_outcome.outcome_of(journal, step, {}, {})


def _train(campaign, nodes):
    conditions = {"device": GPU_MODEL, "model": "llama-8b", "length": 4096, "batch_size": 1}
    conditions |= {"precision": "bf16", "shards": 8, "nodes": len(nodes)}
    joint = Recorder("" if nodes[1:] else nodes[0], "", conditions)
    tflops = campaign.near(409 if nodes[1:] else 432)
    joint.add("throughput", tflops / 0.0515 * len(GPUS) * len(nodes), "tokens/s", "higher")
    joint.add("flops_per_gpu", tflops, "TFLOP/s", "higher")
    joint.details["waited_for"] = []
    return outcome_of([joint])
