"""A made-up campaign of 32 GPU nodes, with every section of the report and many kinds of finding.

No figure in it was measured. `python -m tests.rigs.showcase FOLDER` writes it, with its report.

| Where | What is planted |
|---|---|
| gpu03 gpu5 | 649.7 TFLOP/s in bf16, against the 650 of Contract 4.2 |
| gpu05 | It missed Contract 4.2, was repaired, and now passes |
| gpu07, gpu21 | gpu1 has half its PCIe lanes, and misses Contract 4.3 |
| gpu11 to gpu13 | gpu6 is slowed by heat in gpu-burn |
| gpu15 | A slow local disk misses Contract 4.6; waived |
| gpu18 gpu2 | It computes other bits than its peers in the seeded training |
| gpu23 gpu4 | It slows in the burn-in's third hour, and counts errors |
| gpu26 | Its adapter mlx5_1/1 is slow, in the links and in the collective search |
| gpu29 | An older GPU driver |
| gpu30 gpu7 | Xid 79 in the health check |
| gpu32 | Dead, and so untested |
| gpu09 to gpu20 | A slow link on mlx5_0/1 |
| gpu01, gpu02 | Ctrl-C cut their first gpu-burn short |
| Storage | unet3d misses its floor through storage, and cosmoflow through the client |
| Sweeps | resnet50 on an h200, by its readers and on two file systems; one case fails |
| gpu04 | It mounts /nfs with fewer connections |
"""

from tests.rigs.showcase import applications, history, network, nodes, storage, sweeps
from tests.rigs.showcase.campaign import ALIVE, DEAD, NODES, RACKS, Campaign

__all__ = ["ALIVE", "DEAD", "NODES", "RACKS", "write_showcase"]
CRITERIA = [
    {"name": f"Contract {number}", "benchmark": benchmark, "metric": metric, **limit}
    for number, benchmark, metric, limit in (
        ("4.2", "gemm-flops", "bf16_tc_flops", {"at_least": "650 TFLOP/s"}),
        ("4.3", "mem-bw", "h2d_bw", {"at_least": "50 GB/s"}),
        ("4.4", "links", "median_latency", {"at_most": "3 us"}),
        ("4.5", "hpl", "rate", {"at_least": "1.2 PFLOP/s"}),
        ("4.6", "scratch-disk", "read_rate", {"at_least": "20 GB/s"}),
        ("5.1", "checkpointing", "write_time", {"at_most": "30 s"}),
    )
]


def write_showcase(folder):
    """Write the plan and the results, but no report, and give the folder."""
    campaign = Campaign(folder, CRITERIA)
    nodes.add_inventory(campaign)
    storage.add(campaign)
    network.add_mpi(campaign)
    nodes.add_benchmarks(campaign)
    network.add_collectives(campaign)
    applications.add(campaign)
    nodes.add_burn_in(campaign)
    sweeps.add(campaign)
    campaign.write_plan()
    history.add(campaign)
    return folder
