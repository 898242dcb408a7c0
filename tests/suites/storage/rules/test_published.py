"""Published results get the division that they were published in.

The figures are from mlcommons/storage_results_v2.0 and storage_results_v3.0: each run's overrides,
its results.csv, its folder's name, or the script that started it.
"""

import pytest

from seatrial.core.config.units import GIB
from seatrial.suites.storage.rules import divisions as rules
from seatrial.suites.storage.rules import parameters
from seatrial.suites.storage.rules.ruling import Ruling
from tests.suites.storage.rules.test_divisions import of_checkpointing, of_training

_KEYS = {
    "files": "dataset.num_files_train",
    "folders": "dataset.num_subfolders_train",
    "threads": "reader.read_threads",
    "parsers": "reader.computation_threads",
    "transfer": "reader.transfer_size",
    "prefetch": "reader.prefetch_size",
    "direct": "reader.odirect",
    "checkpoint": "workflow.checkpoint",
    "unlisted": "dataset.skip_listing",
    "interval": "dataset.listing_validation_interval",
}


def params(**given):
    return {_KEYS[name]: value for name, value in given.items()}


DDN, ORACLE = params(threads=1, transfer=2**23), params(threads=36, prefetch=36)


@pytest.mark.parametrize(
    ("model", "accelerator", "count", "hosts", "memory_bytes", "files", "au", "changes"),
    [
        ("resnet50", "h100", 640, 16, 3228330074112, 120_969, 91.68, DDN),
        ("resnet50", "h100", 208, 1, 514208432128, 33_254, 90.86, DDN),
        ("cosmoflow", "h100", 135, 15, 3026559442944, 5_751_270, 70.22, DDN),
        ("cosmoflow", "h100", 52, 1, 514208432128, 977_548, 70.62, DDN),
        ("unet3d", "h100", 45, 15, 3026559442944, 157_500, 90.72, params(threads=16, direct=True)),
        ("unet3d", "h100", 8, 8, 792698343424, 29_304, 98.01, params(threads=16)),  # Alluxio
        ("resnet50", "a100", 400, 2, 1080941326336, 63_949, 95.67, params(threads=6)),  # ExponTech
        ("cosmoflow", "h100", 36, 1, 269977591808, 485_909, 70.03, {}),  # FarmGPU
    ],
)
def test_published_training_results_are_closed(
    model, accelerator, count, hosts, memory_bytes, files, au, changes
):
    entry = {"model": model, "accelerator": accelerator, "accelerators": count, "params": changes}
    ruling = of_training(entry, f"n[1-{hosts}]", memory_bytes, files)
    ruling = ruling.and_also([rules.utilization(au, 70 if model == "cosmoflow" else 90)])
    assert [x.text for x in ruling.reasons if x.is_shown] == []


@pytest.mark.parametrize(
    ("model", "accelerator", "count", "hosts", "memory_gib", "files", "changes"),
    [
        ("cosmoflow", "a100", 40, 10, 96, 1_830_000, ORACLE | params(transfer=2**17, folders=183)),
        ("cosmoflow", "h100", 96, 32, 96, 5_831_040, ORACLE | params(parsers=4, folders=583)),
        ("cosmoflow", "h100", 60, 20, 96, 3_650_000, ORACLE | params(transfer=2**20, parsers=4)),
        ("cosmoflow", "a100", 90, 18, 96, 3_279_960, ORACLE),
        ("unet3d", "h100", 20, 10, 512, 281_295, params(threads=36, direct=True)),  # Oracle
        ("unet3d", "b200", 75, 15, 1007, 553_166, params(direct=True, prefetch=0)),  # FarmGPU
    ],
)
def test_published_commands_are_closed(
    model, accelerator, count, hosts, memory_gib, files, changes
):
    """A command gives the hosts' memory in whole GiB, of which they may have a fraction more."""
    entry = {"model": model, "accelerator": accelerator, "accelerators": count, "params": changes}
    assert of_training(entry, f"n[1-{hosts}]", hosts * memory_gib * GIB, files).division == "CLOSED"
    memory_bytes = rules.ruled_memory_bytes([memory_gib + 1] * hosts)
    assert of_training(entry, f"n[1-{hosts}]", memory_bytes, files).division == "CLOSED"


LISTING = params(unlisted=True, interval=100)


@pytest.mark.parametrize(
    ("version", "model", "changes"),
    [
        ("v2.0", "unet3d", params(folders=100, direct=True, threads=7, prefetch=0)),  # Hammerspace
        ("v2.0", "cosmoflow", params(files=1_943_680, folders=1920, threads=24)),  # Nutanix
        ("v2.0", "resnet50", params(files=373_685, folders=960)),
        ("v2.0", "unet3d", params(files=812_000, folders=960, direct=True, threads=16)),
        ("v2.0", "resnet50", params(files=10_391)),  # Micron
        ("v2.0", "unet3d", params(files=14_000, direct=True)),
        ("v3.0", "unet3d", LISTING | params(checkpoint=True, threads=128, direct=True)),
        ("v3.0", "unet3d", LISTING | params(checkpoint=True, threads=16, direct=True)),
        ("v3.0", "retinanet", LISTING | params(folders=425, threads=6)),  # ZettaLane
        ("v3.0", "retinanet", LISTING | params(folders=1702, threads=15)),  # HolmesAI
        ("v3.0", "unet3d", LISTING | params(folders=0, direct=True, threads=100)),
        ("v3.0", "unet3d", params(interval=100, folders=100, threads=12, prefetch=4)),  # TuringData
        ("v3.0", "unet3d", LISTING | params(folders=14, direct=True, threads=32)),  # TTA
    ],
)
def test_published_overrides_are_closed(version, model, changes):
    assert Ruling.of(version, parameters.of_training(version, model, changes)).division == "CLOSED"


@pytest.mark.parametrize(
    ("version", "size", "ranks", "hosts", "division"),
    [
        ("v2.0", "8b", 8, 1, "CLOSED"),  # DDN, ExponTech
        ("v2.0", "8b", 8, 2, "CLOSED"),  # IBM
        ("v2.0", "70b", 64, 16, "CLOSED"),
        ("v2.0", "405b", 512, 32, "CLOSED"),
        ("v2.0", "1t", 1024, 32, "CLOSED"),
        ("v2.0", "70b", 64, 8, "CLOSED"),  # Alluxio
        ("v2.0", "405b", 8, 1, "CLOSED"),  # FarmGPU, Micron
        ("v2.0", "1t", 1024, 128, "CLOSED"),  # ANL
        ("v2.0", "8b", 512, 64, "OPEN"),
        ("v2.0", "70b", 2048, 256, "OPEN"),
        ("v3.0", "70b", 64, 2, "CLOSED"),  # ZettaLane
        ("v3.0", "70b", 64, 4, "CLOSED"),  # TTA
        ("v3.0", "70b", 8, 1, "INVALID"),  # The chairs withdrew such subsets.
        ("v3.0", "405b", 8, 1, "INVALID"),
        ("v3.0", "1t", 8, 1, "INVALID"),
    ],
)
def test_published_checkpoints_get_their_division(version, size, ranks, hosts, division):
    entry = {"model": f"llama3-{size}", "ranks": ranks, "nodes": hosts}
    assert of_checkpointing(entry, f"n[1-{hosts}]", version).division == division
