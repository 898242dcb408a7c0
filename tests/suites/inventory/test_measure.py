import os
import re
from importlib import metadata
from pathlib import Path

import pytest

from tests.rigs import machines, mounts
from tests.rigs.campaigns import commands
from tests.rigs.site import storage, training


@pytest.mark.full
def test_the_facts_are_the_kernels(site):
    case = site.plan(storage(training()))["inventory"]
    site.prefix = mounts.small_disk(site.data, "size=3m")
    facts = site.measure(case).details
    memory_kib = int(re.search(r"MemTotal: +(\d+)", Path("/proc/meminfo").read_text())[1])
    assert facts["memory_bytes"] == memory_kib * 1024
    assert facts["cpu"]["threads"] == os.cpu_count()
    assert facts["kernel"] == os.uname().release
    assert (facts["file_system"]["type"], facts["file_system"]["size_bytes"]) == (
        "tmpfs",
        3 * 2**20,
    )
    assert metadata.version("mpich").startswith(facts["mpi_library"].removeprefix("MPICH "))


def test_a_missing_data_folder_is_not_given_its_parents_file_system(site):
    case = site.plan(storage(training(), data_dir=str(site.folder / "unmounted")))["inventory"]
    assert "unmounted does not exist" in site.refusal(case)


@pytest.mark.full
@pytest.mark.parametrize("kind", ["dgx-h100", "mi300x"])
def test_it_records_each_parts_serial_number(site, tmp_path_factory, kind):
    machine = machines.build(kind, tmp_path_factory.mktemp("machine") / kind)
    case = site.plan({"node": commands(own="true")})["inventory"]
    site.prefix = machine.prefix
    known = site.measure(case).details["identity"]
    assert known["node"]["serial"] == machine.read("sys/class/dmi/id/product_serial")
    serials = {bus_id: gpu["serial"] for bus_id, gpu in known["gpus"].items()}
    assert serials == {gpu.bus_id: gpu.serial for gpu in machine.gpus}
    for name, adapter in known["adapters"].items():
        assert adapter["firmware"] == machine.read(f"sys/class/infiniband/{name}/fw_ver")
    assert len(known["adapters"]) >= len(machine.rails)
