"""Who is blamed when torch has fewer GPUs than the node. No GPU takes part."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.errors import Defect, SeatrialError
from seatrial.core.system import devices, gpu_access, torch_build
from seatrial.core.system.gpu_access import Access, Gpu, judge, listed

IDS = [f"0000:0{x}:00.0" for x in range(4)]
GPUS = [Gpu(bus_id, "H100", f"GPU-{x}abc", "nvidia") for x, bus_id in enumerate(IDS)]
AMD = [Gpu(bus_id, "AMD Instinct MI300X", driver="amdgpu") for bus_id in IDS]


def access(gpus=GPUS, files=4, **variables):
    environment = {f"{name}_VISIBLE_DEVICES": value for name, value in variables.items()}
    return Access("AMD" if gpus is AMD else "NVIDIA", gpus, files, environment)


def last(**changes):
    return [*GPUS[:3], replace(GPUS[3], **changes)]


def failure(*arguments):
    with pytest.raises(SeatrialError) as caught:
        judge(*arguments)
    return caught.value


@pytest.mark.parametrize(
    ("found", "count", "cause"),
    [
        (access(CUDA="0,1,2"), 3, "CUDA_VISIBLE_DEVICES=0,1,2"),
        (access(CUDA="0, 1,-1,2"), 2, "CUDA_VISIBLE_DEVICES"),
        (access(CUDA="0,9,1"), 1, "CUDA_VISIBLE_DEVICES"),
        (access(CUDA="GPU-0abc,GPU-1"), 2, "CUDA_VISIBLE_DEVICES"),
        (access(CUDA="MIG-5c89852c"), 1, "CUDA_VISIBLE_DEVICES"),
        (access(NVIDIA="0,1"), 2, "NVIDIA_VISIBLE_DEVICES"),
        (access(files=1, NVIDIA="void"), 1, "its container"),
        (access(last(driver="vfio-pci", uuid=""), files=3), 3, "vfio-pci"),
        (access(AMD, ROCR="1,2,3", HIP="0,1"), 2, "HIP_VISIBLE_DEVICES"),
        (access(AMD, ROCR="2,3", CUDA="0,1"), 2, "ROCR_VISIBLE_DEVICES"),
        (access(AMD, ROCR="1,2", HIP="1,2"), 1, "HIP_VISIBLE_DEVICES"),
    ],
)
def test_gpus_that_were_withheld_only_warn(found, count, cause):
    (warning,) = judge(found, IDS[:count], "n1")
    assert cause in warning


@pytest.mark.parametrize(
    "found",
    [
        access(),
        *(access(NVIDIA=value) for value in ("void", "none", "", "all", "nvidia.com/gpu=all", "0")),
        access(CUDA="0,1,2,3"),
        access(CUDA="GPU-0,GPU-1,GPU-2,GPU-3"),
        access(ROCR="0,1,2", HIP="0,1,2"),  # SLURM sets AMD's variables on any node.
        access(last(driver="", uuid=""), files=3),
        access(AMD, NVIDIA="0,1,2"),
        access(AMD, HIP="0,1,2,3", CUDA="0,1,2"),
    ],
)
def test_a_gpu_that_fails_beside_working_ones_is_named_and_blamed(found):
    error = failure(found, IDS[:3], "n1")
    assert f"It lacks {IDS[3]} (" in str(error)
    assert error.defect == Defect("missing hardware", ("n1",), IDS[3])


def test_void_is_no_list_of_one():
    assert failure(access(NVIDIA="void"), IDS[:1], "n1").defect


@pytest.mark.parametrize(
    ("found", "count", "cause"),
    [
        *((access(CUDA=x), 0, f"={x} leaves it none") for x in ("", "-1", "NoDevFiles", "all")),
        (access(files=0, NVIDIA="none"), 0, "cgroup"),
        (access(AMD, files=0), 0, "permissions"),
        (access(), 0, "It says: Error 802: system not yet initialized. Check the driver."),
        (access(CUDA="0,0"), 0, "the driver and CUDA_VISIBLE_DEVICES"),
        (access(CUDA="GPU-0,GPU-ffff"), 1, "GPU-ffff is one of"),
        (access(last(has_mig=True)), 1, f"MIG is on for {IDS[3]}"),
    ],
)
def test_a_set_up_that_gives_too_few_blames_no_node(found, count, cause):
    error = failure(found, IDS[:count], "n1", "Error 802: system not yet initialized")
    assert cause in str(error)
    assert error.defect is None


def test_partitions_do_not_stand_in_for_an_absent_gpu():
    assert judge(access(AMD), IDS * 8, "n1") == []
    assert failure(access(AMD), IDS[:3] * 8, "n1").defect


@pytest.mark.parametrize("first", [0, 8])
def test_a_job_that_was_given_one_gpus_partitions_blames_no_node(first):
    found = access(AMD, files=32, ROCR=",".join(map(str, range(first, first + 8))))
    (warning,) = judge(found, IDS[:1] * 8, "n1")
    assert "ROCR_VISIBLE_DEVICES" in warning
    assert failure(access(AMD, ROCR=",".join(map(str, range(32)))), IDS[:3] * 8, "n1").defect


@given(st.lists(st.sampled_from(["0", "1", " 2", "7", "-1", "", "GPU-a", "²", "x"])))
def test_a_list_is_read_as_torch_reads_its_numbers(entries):
    value = ",".join(entries)
    assert len(found := listed(value, 4)) == len(set(found))
    if len(set(entries)) == len(entries) and not {"GPU-a", "²", "7"} & set(entries):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CUDA_VISIBLE_DEVICES", value)
            assert [*map(int, found)] == torch.cuda._parse_visible_devices()


@pytest.fixture
def cuda(monkeypatch):
    """NVML lists four GPUs and CUDA has three. torch's own Python code runs on top of that."""
    if not torch.version.cuda:
        pytest.skip("this torch is not built for CUDA")

    def properties(index):
        place = {"pci_domain_id": 0, "pci_bus_id": range(3)[index], "pci_device_id": 0}
        return SimpleNamespace(name="made up", major=9, minor=0, **place)

    monkeypatch.setattr(torch._C, "_cuda_getDeviceCount", lambda: 3)
    monkeypatch.setattr(torch._C, "_cuda_init", lambda: None)
    inner = {"_device_count_nvml": lambda: 4, "_get_device_properties": properties}
    inner |= {"_cached_device_count": None, "_initialized": False}
    inner["_queued_calls"] = [(torch.cuda._check_capability, [])]
    inner["_lazy_seed_tracker"] = SimpleNamespace(get_calls=list)
    for name, value in inner.items():
        monkeypatch.setattr(torch.cuda, name, value, raising=False)
    monkeypatch.setattr(gpu_access, "read_access", lambda maker: access())
    monkeypatch.setattr(torch_build, "mismatch", str)


def test_a_gpu_that_nvml_lists_and_cuda_cannot_open_is_named(cuda):
    with pytest.raises(SeatrialError, match=f"It lacks {IDS[3]}.*CUDA cannot open") as caught:
        devices.node_devices("n1")
    assert caught.value.defect.nodes == ("n1",)


def test_a_wrong_build_blames_no_node(cuda, monkeypatch):
    monkeypatch.setattr(torch_build, "mismatch", lambda: "Run: make setup TORCH=cu126")
    with pytest.raises(SeatrialError, match="TORCH=cu126") as caught:
        devices.node_devices("n1")
    assert caught.value.defect is None
