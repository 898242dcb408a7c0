import ctypes
import random
import struct

import pynvml
import pytest

from seatrial.core.check import amd, host, kernel_log, nvidia, pcie, rdma
from seatrial.core.system import mount_table


def entries(*messages):
    lines = (f"3,{number},5000000,-,caller=T1;{x}" for number, x in enumerate(messages))
    return [(x["check"], x["bus_id"], x["code"]) for x in kernel_log.parsed(lines)["entries"]]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("NVRM: Xid (PCI:0000:9B:00 GPU-I:05): 95, pid=7, text", ("xid", "0000:9b:00.0", 95)),
        ("NVRM: Xid (0019:01:00): 48, text", ("xid", "0019:01:00.0", 48)),
        ("NVRM: GPU 0000:05:00.0: GPU has fallen off the bus.", ("xid", "0000:05:00.0", 79)),
        (
            "nvidia-nvswitch2: SXid (PCI:0000:07:00.0): 20034, Fatal, Link 37 LTSSM Fault Up",
            ("sxid", "0000:07:00.0", 20034),
        ),
        (
            "amdgpu 0000:68:00.0: {1}socket: 0, 10 new uncorrectable hardware errors detected",
            ("amdgpu-log", "0000:68:00.0", "an uncorrectable error"),
        ),
        (
            "amdgpu 0000:68:00.0: amdgpu: Saved bad pages 130 reaches threshold value 128",
            ("amdgpu-log", "0000:68:00.0", "too many bad pages"),
        ),
    ],
)
def test_a_drivers_error_is_found_with_its_device(message, expected):
    assert entries(message) == [expected]


def test_what_only_looks_like_an_error_is_passed_over():
    assert not entries(
        "r8169 0000:f1:00.0 eth0: RTL8168h/8111h, XID 541, IRQ 79",
        "nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Data {0x10000000, 0x10000000}",
        "nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Severity 1 Engine instance 62",
        "amdgpu 0000:68:00.0: amdgpu: 0 uncorrectable hardware errors detected in umc block",
        "amdgpu 0000:68:00.0: amdgpu: 2 new correctable hardware errors detected in umc block",
        "amdgpu 0000:68:00.0: amdgpu: RAS records:120 exceeds 90% of threshold:128",
    )


def test_a_log_without_records_is_unread():
    assert "problem" in kernel_log.parsed([" SUBSYSTEM=pci", ""])


def test_our_structure_of_the_fabric_is_laid_out_as_nvmls():
    def offsets(structure):
        return [getattr(structure, name).offset for name, _ in structure._fields_]

    ours = offsets(nvidia._Fabric)
    assert ours == offsets(pynvml.c_nvmlGpuFabricInfo_v3_t)
    assert pynvml.nvmlGpuFabricInfo_v3 == 3 << 24 | ctypes.sizeof(nvidia._Fabric)
    assert [x - 4 for x in ours[1:5]] == offsets(pynvml.c_nvmlGpuFabricInfo_t)


def test_our_numbers_of_fields_are_nvmls():
    names = {
        "NVLINK_LINK_COUNT": nvidia._LINK_COUNT,
        "NVLINK_GET_STATE": nvidia._LINK_STATE,
        "C2C_LINK_COUNT": nvidia._C2C_LINKS,
        "RESET_STATUS": nvidia._NEEDS_RESET,
        "DRAIN_AND_RESET_STATUS": nvidia._NEEDS_DRAIN,
        "GET_GPU_RECOVERY_ACTION": nvidia._RECOVERY,
    }
    assert {name: getattr(pynvml, f"NVML_FI_DEV_{name}") for name in names} == names
    counters = ["ERROR_DL_REPLAY", "ERROR_DL_RECOVERY", "ERROR_DL_CRC", "COUNT_RCV_ERRORS"]
    counters += ["COUNT_LOCAL_LINK_INTEGRITY_ERRORS", "COUNT_LINK_RECOVERY_EVENTS"]
    ids = [getattr(pynvml, f"NVML_FI_DEV_NVLINK_{x}") for x in [*counters, "COUNT_SYMBOL_ERRORS"]]
    assert ids == list(nvidia._LINK_COUNTERS)


def test_amds_counts_go_to_their_checks():
    assert amd.error_counts("xgmi_wafl", "ue: 1\nce: 20\n") == {
        "ecc-uncorrected": {"uncorrected errors in xgmi_wafl": 1},
        "xgmi-errors": {"corrected errors in xgmi_wafl": 20},
    }
    assert amd.error_counts("umc", "Query currently inaccessible") == {}


def gpu_metrics(ticks, *, brake=0, power=0, heat=0, revision=7, links=(0xFFFF, *[1] * 7)):
    """The fields of the kernel's gpu_metrics_v1_7 in their order, aligned as a compiler would."""
    throttlers = (ticks, brake, power, 0, 0, heat)
    values = (0, 1, revision, *[0] * 9, *throttlers, *[0] * 30, *links)
    return struct.pack("@HBB 6H 3Q 6I I 4H 2I 5Q 2I 16Q 8H", *values)


def test_amds_metrics_give_the_links_and_what_throttles_most_of_the_time():
    first = amd.metrics(gpu_metrics(1000, heat=500))
    assert first.links_up == 7
    assert amd.metrics(gpu_metrics(0, links=[0xFFFF] * 8)).links_up is None
    assert amd.metrics(gpu_metrics(0, revision=9)) is None
    assert amd.slowed_by(first, amd.metrics(gpu_metrics(2000, heat=520, power=1000))) == []
    assert amd.slowed_by(first, amd.metrics(gpu_metrics(2000, heat=500, brake=990))) == ["brake"]
    assert amd.slowed_by(first, first) == []


def test_a_link_that_cannot_be_read_has_no_width_or_generation():
    assert [pcie.width(x) for x in ("16", "0", "63", "255", None)] == [16, *[None] * 4]
    speeds = ("2.5 GT/s PCIe", "8 GT/s", "32.0 GT/s PCIe", "Unknown", None)
    assert [pcie.generation(x) for x in speeds] == [1, 3, 5, None, None]


def test_acs_is_found_in_the_list_of_capabilities():
    def redirects(space):
        return pcie.acs_redirects(lambda offset: bytes(space[offset : offset + 8]))

    space = bytearray(4096)
    assert redirects(space) is False
    assert redirects(space[:64]) is None
    struct.pack_into("<I", space, 0x100, 0x0001 | 0x100 << 20)
    assert redirects(space) is None  # It points at itself.
    struct.pack_into("<I", space, 0x100, 0x0001 | 0x200 << 20)
    for control, expected in ((0x1D, True), (0x01, False)):
        struct.pack_into("<IHH", space, 0x200, 0x000D, 0x5F, control)
        assert redirects(space) is expected


def test_a_serial_number_is_not_confused_with_a_value_that_spells_its_key():
    assert rdma.serial_in(b"\x82\x02\x00SN\x90\x10\x00PN\x03SN\x01SN\x06MT42  \x78") == "MT42"


def test_no_bytes_break_a_parser():
    generator = random.Random(1)
    for _ in range(500):
        data = generator.randbytes(generator.randrange(300))
        assert rdma.serial_in(b"\x82\x00\x00\x90" + data[:8]) is None
        assert pcie.acs_redirects(lambda at, x=data * 16: x[at : at + 8]) in (True, False, None)
        assert amd.metrics(b"\0\0\1\7" + data) is None or len(data) >= 276


def test_each_shared_file_system_is_asked_once_and_no_users_own():
    table = (
        "/dev/md0 / ext4 rw 0 0\n"
        "systemd-1 /net autofs rw 0 0\n"
        "nas:/home /my\\040home nfs4 rw,hard 0 0\n"
        "nas:/home /again nfs4 rw,hard 0 0\n"
        "10.0.0.1@o2ib:/fs /scratch lustre rw 0 0\n"
        "me@laptop: /home/me/far fuse.sshfs rw,user_id=1000 0 0\n"
        "JuiceFS:data /data fuse.juicefs rw,user_id=0,allow_other 0 0\n"
    )
    assert host.shared_points(mount_table.mounts_in(table)) == ["/my home", "/scratch", "/data"]


class Answering:
    """In place of `nvml.call`: each query has a list of answers, of which the last repeats."""

    def __init__(self, monkeypatch, **answers):
        self.answers = answers
        monkeypatch.setattr(nvidia.nvml, "call", self)
        monkeypatch.setattr(nvidia, "_PAUSE_S", 0)

    def __call__(self, _gpu, query, *_):
        if not (answers := self.answers.get(query)):
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return answers.pop(0) if answers[1:] else answers[0]


@pytest.mark.parametrize(
    ("masks", "causes"), [([0x48, 0x48, 0], []), ([0x8C], ["brake", "hardware"]), ([], None)]
)
def test_only_a_slowdown_that_lasts_counts_and_an_unread_one_is_said(monkeypatch, masks, causes):
    Answering(monkeypatch, CurrentClocksEventReasons=masks)
    nvidia._slowdown(gpu := nvidia._Gpu(None))
    assert gpu.facts.get("slowed_by") == causes
    assert ("slowdown" in gpu.facts["unread"]) == (causes is None)


def test_a_gpu_without_row_remapping_is_asked_for_its_retired_pages(monkeypatch):
    Answering(monkeypatch, RetiredPagesPendingStatus=[1], RetiredPages=[[7, 8], [9]])
    nvidia._retirement(gpu := nvidia._Gpu(None))
    assert gpu.facts["pending"] == "page retirement"
    assert list(gpu.facts["counts"]["retired-memory"].values()) == [2, 1]
    assert "remap-pending" not in gpu.facts["unread"]
