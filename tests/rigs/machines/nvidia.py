"""NVIDIA's GPUs: the stand-in library, and what each generation answers through it."""

import uuid
from dataclasses import dataclass

from tests.rigs.machines import pci
from tests.rigs.machines.machine import Part, compiled

# By branch: its version, and CUDA's. There is no 700 yet. It lacks what 580 calls deprecated.
DRIVERS = {
    525: ("525.147.05", 12000),
    570: ("570.172.08", 12080),
    580: ("580.95.05", 13000),
    700: ("700.10.01", 15000),
}
LINKS = 18
INVALID_ARGUMENT, NOT_SUPPORTED, GPU_IS_LOST = "!2", "!3", "!15"
UNSIGNED, LONG, SIGNED = 1, 3, 5  # types of a field's value
IDLE, POWER_CAP = 0x1, 0x4
HOPPER, BLACKWELL = 9, 10
SLOWDOWN_C, THROTTLE_C = 89, 87
_SRAM, _DRAM = 7, 2
_LIBRARY = "libnvidia-ml.so.1"


@dataclass(frozen=True)
class Model:
    name: str
    pci_id: str
    architecture: int
    memory_mib: int
    watts: int
    clocks_mhz: tuple[int, int]  # of the SMs, and of the memory
    vbios: str
    is_on_c2c: bool = False


H100 = Model("NVIDIA H100 80GB HBM3", "2330", HOPPER, 81559, 700, (1980, 2619), "96.00.74.00.01")
B200 = Model("NVIDIA B200", "2901", BLACKWELL, 183359, 1000, (1965, 3996), "97.00.88.00.0F")
GB200 = Model("NVIDIA GB200", "2941", BLACKWELL, 189471, 1200, (2062, 3996), "97.00.82.00.2A", True)


def install(machine):
    """Once the GPUs are there."""
    version, cuda = DRIVERS[machine.driver]
    flags = (f"-Wl,-soname,{_LIBRARY}", f"-DBRANCH={machine.driver}")
    machine.write(f"lib/{_LIBRARY}", compiled("nvml.c", *flags))
    machine.fill("sys/module/nvidia", {"version": version, "taint": "OE"})
    banner = f"NVIDIA UNIX Open Kernel Module for x86_64  {version}  Release Build"
    machine.write("proc/driver/nvidia/version", f"NVRM version: {banner}")
    machine.log(f"NVRM: loading {banner}", at_s=1)
    machine.append("sys/.nvml/events")
    answers = {"Init": 0, "EventSetWait": 0, "DriverVersion": version, "CudaDriverVersion": cuda}
    tell(machine, None, answers | {"NVMLVersion": f"{cuda // 1000}.{version}"})
    list_in_driver(machine, machine.gpus)
    # What any machine in service shows: faults of jobs, a few corrected errors, a power cap.
    first, second, third, *_ = machine.gpus
    xid(machine, first, 13, "pid=4711, name=python3, Graphics Exception: ESR 0x505730=0xc000e")
    xid(machine, first, 43, "pid=4711, name=python3, Ch 00000008")
    xid(machine, second, 31, "pid=4790, name=pt_main_thread, Ch 00000008, intr 00000000. MMU Fault")
    ecc(machine, second, corrected=4, ever_corrected=57)
    remapped(machine, second, corrected=1)
    tell(machine, third, {"CurrentClocksEventReasons": POWER_CAP, "UtilizationRates": "100 61"})
    tell(machine, third, {"PerformanceState": 0, "PcieReplayCounter": 2})
    heat(machine, third, 71)


def tell(machine, gpu, answers):
    """Set answers of a GPU, or of the driver. See nvml.c."""
    name = gpu.slot if gpu else "system"
    machine.append(f"sys/.nvml/{name}", *(f"{key} {value}" for key, value in answers.items()))


def fields(values, kind=LONG):
    return {f"Field.{key}": f"{value} {kind}" for key, value in values.items()}


def list_in_driver(machine, gpus):
    tell(machine, None, {"Slots": " ".join(map(str, [len(gpus), *(gpu.slot for gpu in gpus)]))})


def add(machine, model, parent, bus_id, *, numa, link=(5, 16), most=(5, 16)):
    slot, ids = len(machine.gpus), f"10de:{model.pci_id}"
    path = pci.device(
        machine, parent, bus_id, ids, 0x030200, "nvidia", numa=numa, link=link, most=most
    )
    gpu = Part(f"GPU {slot}", bus_id, f"16549230{51207 + 13 * slot}", path, slot)
    machine.gpus.append(gpu)
    name = f"GPU-{uuid.uuid5(uuid.NAMESPACE_URL, f'{machine.folder}/{slot}')}"
    facts = f"Model: \t\t {model.name}\nGPU UUID: \t {name}\nBus Location: \t {bus_id}"
    machine.write(
        f"proc/driver/nvidia/gpus/{bus_id}/information", f"{facts}\nDevice Minor: \t {slot}"
    )
    sm_mhz, memory_mhz = model.clocks_mhz
    limits = ("EnforcedPowerLimit", "PowerManagementLimit", "PowerManagementDefaultLimit")
    answers = {
        "Handle": 0,
        "BusId": f"0000{bus_id.upper()}",
        "PciIds": f"0x{model.pci_id}10de 0x16c110de",
        "Name": model.name,
        "UUID": name,
        "Serial": gpu.serial,
        "VbiosVersion": model.vbios,
        "BoardPartNumber": "692-2G520-0200-000",
        "Architecture": model.architecture,
        "CudaComputeCapability": f"{model.architecture} 0",
        "MinorNumber": slot,
        "ModuleId": slot + 1,
        "MemoryInfo": f"{model.memory_mib << 20} {480 << 20}",
        "PersistenceMode": 1,
        "ComputeMode": 0,
        "VirtualizationMode": 0,
        "MigMode": "0 0",
        "SupportedEventTypes": 0xF19F if machine.driver >= 570 else 0x11F,
        "PowerUsage": model.watts * 110,
        **dict.fromkeys(limits, model.watts * 1000),
        "PerformanceState": 0,
        "UtilizationRates": "0 0",
        "ClockInfo": 345,
        "ClockInfo.2": memory_mhz,
        "MaxClockInfo": sm_mhz,
        "MaxClockInfo.2": memory_mhz,
        "CurrentClocksEventReasons": IDLE,
        "SupportedClocksEventReasons": 0x1FF,
        "CurrPcieLinkGeneration": link[0],
        "CurrPcieLinkWidth": link[1],
        "MaxPcieLinkGeneration": link[0] if model.is_on_c2c else most[0],
        "GpuMaxPcieLinkGeneration": most[0],
        "MaxPcieLinkWidth": most[1],
        "PcieReplayCounter": 0,
        "EccMode": "1 1",
        "RowRemapperHistogram": "2560 0 0 0 0",
        "RepairStatus": "0 0",
        "C2cModeInfoV": 1 if model.is_on_c2c else NOT_SUPPORTED,
        **fields({1: 1, 2: 1, 94: 0, 226: 0, 227: 0, 230: 0}, UNSIGNED),
        # From Ada on, these four limits are distances below the temperature that throttles.
        **fields({193: -5, 194: -2, 195: 0, 196: 0}, SIGNED),
    }
    if machine.driver < 700:
        thresholds = enumerate((92, SLOWDOWN_C, 95, THROTTLE_C))
        answers |= {f"TemperatureThreshold.{kind}": degrees for kind, degrees in thresholds}
    if model.is_on_c2c:
        answers |= fields({170: 5, 171: 1, 172: 44712}, UNSIGNED) | fields({231: 0, 232: 0, 233: 0})
    tell(machine, gpu, answers | _nvlinks(model))
    heat(machine, gpu, 31 + slot)
    ecc(machine, gpu)
    remapped(machine, gpu)
    if model.is_on_c2c:
        fabric(machine, gpu, clique=32766, mask=0x1AA, summary=1)
    else:
        fabric(machine, gpu)
    return gpu


def _nvlinks(model):
    """Indices past the last link are refused, although pynvml's NVML_NVLINK_MAX_LINKS is 36."""
    is_hopper = model.architecture == HOPPER
    per_link = {"NvLinkState": 1, "NvLinkRemoteDeviceType": 2, "NvLinkVersion": 7 - is_hopper}
    per_link |= fields({164: 26562 if is_hopper else 53125, 165: 1}, UNSIGNED)
    answers = {"NvLinkCapability": 1} | fields({91: LINKS}, UNSIGNED)
    if is_hopper:
        per_link |= {"NvLinkErrorCounter": 0} | fields(dict.fromkeys((161, 162, 163), 0))
        # The totals of earlier generations succeed, and stay at zero whatever happens.
        answers |= fields(dict.fromkeys((38, 45, 52, 59), 0))
    else:
        errors = (*range(206, 216), 219, 221)
        answers |= fields({201: 81_985_529, 203: 81_985_102})
        per_link |= fields(dict.fromkeys(errors, 0) | {220: 0xFFF, 222: 0xFFF})  # 15e-255
    for key, value in per_link.items():
        answers |= {key: value} | {f"{key}.{x}": INVALID_ARGUMENT for x in range(LINKS, 36)}
    return answers


def heat(machine, gpu, degrees):
    answers = {"Temperature.0": degrees, "MarginTemperature": THROTTLE_C - degrees}
    tell(machine, gpu, answers | fields({82: min(degrees + 5, 90)}, UNSIGNED))


def ecc(machine, gpu, *, corrected=0, uncorrected=0, ever_corrected=0, sram=(0, 0), is_over=0):
    """Set every view of the counts. `sram` is its corrected and its uncorrected errors."""
    answers = {"MemoryErrorCounter": NOT_SUPPORTED}
    for span, in_dram in enumerate(
        [(corrected, uncorrected), (corrected + ever_corrected, uncorrected)]
    ):
        for kind in (0, 1):
            total = in_dram[kind] + sram[kind]
            answers[f"TotalEccErrors.{kind}.{span}"] = total
            answers[f"MemoryErrorCounter.{kind}.{span}.{_DRAM}"] = in_dram[kind]
            answers[f"MemoryErrorCounter.{kind}.{span}.{_SRAM}"] = sram[kind]
            answers |= fields({3 + kind + 2 * span: total, 11 + kind + 11 * span: in_dram[kind]})
    counts = [sram[1], 0, sram[0]] * 2 + [0, sram[1], 0, 0, 0, is_over]
    tell(machine, gpu, answers | {"SramEccErrorStatus": " ".join(map(str, counts))})


def remapped(machine, gpu, *, corrected=0, uncorrected=0, pending=0, failed=0):
    values = (corrected, uncorrected, pending, failed)
    answers = fields(dict(enumerate(values, 142)), UNSIGNED)
    tell(machine, gpu, answers | {"RemappedRows": " ".join(map(str, values))})


def fabric(machine, gpu, *, state=3, status=0, clique=0, mask=0, summary=0):
    tell(machine, gpu, {"GpuFabricInfo": f"{state} {status} {clique} {mask} {summary}"})


def xid(machine, gpu, code, text="pid='<unknown>', name=<unknown>", **when):
    """The driver logs it, without the PCI function, and tells those who listen."""
    machine.log(f"NVRM: Xid (PCI:{gpu.bus_id[:-2]}): {code}, {text}", **when)
    machine.append("sys/.nvml/events", f"{gpu.slot} {code}")


def train(machine, gpu, *, generation=5, width=16):
    pci.train(machine, gpu.path, generation=generation, width=width)
    tell(machine, gpu, {"CurrPcieLinkGeneration": generation, "CurrPcieLinkWidth": width})
