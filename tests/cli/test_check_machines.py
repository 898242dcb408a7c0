"""`seatrial check` from a shell, on stand-ins for GPU nodes with the real pynvml."""

import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest

from tests.rigs import mounts
from tests.rigs.machines import FAULTS, KINDS, build, nvidia, ports
from tests.rigs.site import SEATRIAL

pytestmark = pytest.mark.full
OK, WARNING, CRITICAL = range(3)  # Nagios's
HANGS = ("driver-hangs", "gpu-hangs")
# These look different on each machine. Every other fault is planted on one of its machines.
ON_EACH = ("nvlink-errors", "port-errors", "port-flaps", "gpu-not-on-bus", "pcie-narrow-above")
PLANTED = [
    (name, kind)
    for number, (name, fault) in enumerate(FAULTS.items())
    for kind in (fault.kinds if name in ON_EACH else [fault.kinds[number % len(fault.kinds)]])
    if name not in HANGS
]


def check(prefix, *flags):
    command = [*prefix, *SEATRIAL, "check", *map(str, flags)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout


def report(prefix, *flags):
    code, output = check(prefix, "--json", *flags)
    content = json.loads(output)
    return code, content["findings"], content["unread"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return cache(lambda kind, driver: build(kind, tmp_path_factory.mktemp(kind), driver=driver))


@pytest.fixture
def machine_of(built, waits):
    """Healthy machines. Asking for `waits` lets its half minute pass during the other tests."""
    used = []

    def machine_of(kind, driver=580):
        used.append(built(kind, driver))
        return used[-1]

    yield machine_of
    for machine in used:
        machine.repair()


@pytest.fixture(scope="module")
def waits(tmp_path_factory):
    """Checks of machines that hang, by the fault. Each gives its seconds, and then its report."""

    def timed(prefix, *flags):
        start = time.monotonic()
        found = report(prefix, *flags)
        return time.monotonic() - start, *found

    def with_hung_mount(machine):
        # The server is the first child of the process that runs this script.
        stop = 'kill -STOP $(cut -d" " -f1 /proc/$PPID/task/$PPID/children); exec "$@"'
        (source := machine.folder / "server").mkdir()
        prefix = mounts.through_fuse(source, target := machine.folder / "scratch")
        return timed([*machine.prefix, *prefix, "sh", "-c", stop, "sh"], "--mount", target)

    machines = {x: build("dgx-h100", tmp_path_factory.mktemp("hung")) for x in (*HANGS, "mount")}
    for name, machine in machines.items():
        machine.plant("port-down")
        if name in HANGS:
            machine.plant(name)
    with ThreadPoolExecutor() as threads:
        runs = {name: threads.submit(timed, machines[name].prefix) for name in HANGS}
        yield runs | {"mount": threads.submit(with_hung_mount, machines["mount"])}
        for machine in machines.values():
            machine.repair()


@pytest.mark.parametrize("kind", KINDS)
def test_a_healthy_machine_passes_for_root_and_for_a_user(machine_of, kind):
    machine = machine_of(kind)
    code, output = check(machine.prefix)
    assert code == OK, output
    assert output.startswith(f"OK: no findings in {len(machine.gpus)} GPU")
    assert "kernel's log" not in output
    code, findings, unread = report(machine.as_user())
    assert (code, findings) == (OK, [])
    assert "kernel's log" in " ".join(unread)


def assert_named(machine, name, code, findings):
    fault = FAULTS[name]
    part = fault.part_of(machine)
    named = [
        x
        for x in findings
        if re.search(fault.words, x["text"], re.IGNORECASE)
        and x["remedy"] in fault.remedies
        and ("fault" if x["is_fault"] else "warning") in fault.levels
    ]
    assert named, findings
    is_fault = any(x["is_fault"] for x in findings)
    assert code == (CRITICAL if is_fault else WARNING)
    assert ("fault" if is_fault else "warning") in fault.levels, findings
    if part:
        assert {x["bus_id"] for x in findings} == {part.bus_id}, findings
        assert part.bus_id in named[0]["text"]
        if not fault.hides_serial:
            assert named[0]["serial"] == part.serial
            assert part.serial in named[0]["text"]
    elif not fault.may_name_parts:
        assert not {x["bus_id"] for x in findings} - {""}, findings


@pytest.mark.parametrize(("name", "kind"), PLANTED)
def test_a_fault_is_named_with_its_remedy_and_no_other_part_is_blamed(machine_of, name, kind):
    (machine := machine_of(kind)).plant(name)
    code, findings, _ = report(machine.prefix, "--gpus", len(machine.gpus))
    assert_named(machine, name, code, findings)


@pytest.mark.parametrize("driver", [525, 700])
def test_an_old_and_a_future_driver_show_the_same_faults(machine_of, driver):
    machine = machine_of("dgx-h100", driver)
    assert report(machine.prefix)[:2] == (OK, [])
    names = ("overheated", "remap-pending", "sram-uncorrected", "fabric-in-progress", "nvlink-down")
    for name in names:
        machine.plant(name)
    code, findings, _ = report(machine.prefix)
    for name in names:
        assert_named(machine, name, code, findings)


def test_harmless_xids_and_old_ones_are_no_findings(machine_of):
    machine = machine_of("hgx-b200")
    nvidia.xid(machine, machine.gpus[5], 119, at_s=2)
    for code in (13, 31, 43, 63, 92, 94, 121, 126):  # NVIDIA's catalogue asks for no repair.
        nvidia.xid(machine, machine.gpus[4], code)
    half_the_uptime_h = time.monotonic() / 2 / 3600
    assert report(machine.prefix, f"--limit=xid={half_the_uptime_h}")[:2] == (OK, [])


def test_a_user_finds_what_needs_no_privilege(machine_of):
    machine = machine_of("hgx-b200")
    gpu, rail = machine.plant("sram-uncorrected"), machine.plant("port-down")
    code, findings, _ = report(machine.as_user())
    assert code == CRITICAL
    assert {x["bus_id"] for x in findings} == {gpu.bus_id, rail.bus_id}


def test_a_port_that_is_no_rail_may_be_down_unless_the_site_names_it(machine_of):
    machine = machine_of("dgx-h100")
    storage = next(port for port in machine.ports if port.role == "storage")
    ports.set_rate(machine, storage, 0)
    assert report(machine.prefix)[:2] == (OK, [])
    code, findings, _ = report(machine.prefix, "--rails", "mlx5_[0-1]")
    assert (code, [x["bus_id"] for x in findings]) == (CRITICAL, [storage.bus_id])


def test_a_site_changes_a_limit_and_skips_a_check(machine_of):
    machine = machine_of("dgx-h100")
    machine.plant("remap-pending")
    code, findings, _ = report(machine.prefix, "--skip=remap-pending", "--limit=ecc-corrected=3")
    assert (code, [x["bus_id"] for x in findings]) == (WARNING, [machine.gpus[1].bus_id])


def test_a_small_rise_since_the_last_check_is_found(machine_of, tmp_path):
    machine, flags = machine_of("mi300x"), ("--state", tmp_path / "state.json")
    assert report(machine.prefix, *flags)[:2] == (OK, [])
    ports.flap(machine, rail := machine.rails[5], 1)
    _, findings, _ = report(machine.prefix, *flags)
    assert [(x["bus_id"], x["is_event"]) for x in findings] == [(rail.bus_id, True)]


def test_a_gpu_whose_errors_cannot_be_read_is_not_called_healthy(machine_of):
    machine = machine_of("hgx-b200")
    unknown_error = dict.fromkeys(("RemappedRows", "CurrentClocksEventReasons"), "!999")
    nvidia.tell(machine, machine.gpus[4], unknown_error)
    code, output = check(machine.prefix)
    assert code != OK
    assert "gpu4" in output


def test_a_full_disk_and_a_missing_mount_are_named(machine_of, tmp_path):
    prefix = [*machine_of("gb200").prefix, *mounts.small_disk(tmp_path, "size=1m")]
    code, findings, _ = report(prefix, "--mount", tmp_path, "--mount", "/no/such/mount")
    assert code == CRITICAL
    found = {(x["check"], x["remedy"]): x["text"] for x in findings}
    assert str(tmp_path) in found["free-space", "check the set-up"]
    assert "/no/such/mount" in found["mounts", "check the set-up"]


def test_the_first_line_and_prometheus_name_the_part(machine_of):
    machine = machine_of("gb200")
    gpu = machine.plant("remap-failed")
    code, output = check(machine.prefix)
    assert code == CRITICAL
    assert re.match(f"CRITICAL: .*{gpu.bus_id}.*{gpu.serial}.*Remedy: replace", output)
    code, output = check(machine.prefix, "--prometheus")
    assert code == CRITICAL
    assert output.endswith("\n")
    samples = [line for line in output.splitlines() if not line.startswith("#")]
    label = r'[a-z_]+="[^"\\]*"'
    assert all(re.fullmatch(rf"[a-z_]+(\{{{label}(,{label})*\}})? [\d.]+", x) for x in samples)
    assert len({x.rpartition(" ")[0] for x in samples}) == len(samples)
    assert "seatrial_check_status 2" in samples
    (finding,) = (x for x in samples if x.startswith("seatrial_check_findings"))
    assert f'bus_id="{gpu.bus_id}",serial="{gpu.serial}"' in finding


def test_it_loads_nothing_heavy_in_any_of_its_processes(machine_of, tmp_path):
    tracing = ["env", "LD_DEBUG=files", f"LD_DEBUG_OUTPUT={tmp_path}/loaded"]
    assert check([*machine_of("dgx-h100").prefix, *tracing])[0] == OK
    loaded = "".join(path.read_text() for path in tmp_path.glob("loaded.*"))
    assert "libnvidia-ml.so.1" in loaded
    assert not re.findall("libtorch|libmpi|mpi4py|numpy|pydantic", loaded)


@pytest.mark.parametrize("name", [*HANGS, "mount"])
def test_what_hangs_is_a_fault_within_30_s_and_hides_no_other(waits, name):
    elapsed_s, code, findings, _ = waits[name].result()
    assert elapsed_s < 30
    assert code == CRITICAL
    hung, port = sorted(findings, key=lambda x: x["check"] == "port-state")
    assert port["check"] == "port-state"
    assert hung["is_fault"]
    if name == "mount":
        assert "/scratch" in hung["text"]
    else:
        assert re.search(FAULTS[name].words, hung["text"])
        assert hung["remedy"] in FAULTS[name].remedies
