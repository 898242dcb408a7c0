"""The script of docs/check.md in a real SLURM, whose nodes are stand-ins for GPU nodes."""

import re
import sys
from pathlib import Path

import pytest

from tests.rigs import clusters
from tests.rigs.machines import build
from tests.rigs.site import CHECKOUT
from tests.rigs.waiting import until

pytestmark = pytest.mark.full


def documented_script(folder):
    section = (CHECKOUT / "docs/check.md").read_text().partition("\n## Under SLURM\n")[2]
    script = re.search("```sh\n(.*?)```", section, re.DOTALL)[1]
    installed = str(Path(sys.executable).with_name("seatrial"))
    path = folder / "seatrial-check"
    path.write_text(script.replace("/opt/seatrial/.venv/bin/seatrial", installed))
    path.chmod(0o755)
    return path


def reasons(site):
    lines = site.run("sinfo", "--list-reasons", "--noheader", "--format=%N %E").splitlines()
    return dict(line.split(" ", 1) for line in lines)


def test_a_prolog_drains_only_the_node_with_a_fault_and_gives_the_reason(site):
    kinds = ("dgx-h100", "mi300x", "hgx-b200")
    _, warned, faulty = machines = [build(kind, site.folder / kind) for kind in kinds]
    warned.plant("iommu-translates")
    gpu = faulty.plant("remap-pending")
    settings = [f"Prolog={documented_script(site.folder)}"]
    with clusters.slurm(site, nodes=3, settings=settings, machines=machines):
        for node in ("node1", "node2", "node3"):
            site.run("sbatch", f"--nodelist={node}", f"--wrap=touch {node}-ran")
        # By then the prolog has ended, and SLURM has had its chance to put in a reason of its own.
        until(lambda: site.run("squeue", "-ho", "%n %r") == "node3 launch failed requeued held\n")
        drained = reasons(site)
    assert {path.name for path in site.folder.glob("*-ran")} == {"node1-ran", "node2-ran"}
    assert list(drained) == ["node3"]
    pattern = f"seatrial: CRITICAL: .*{gpu.bus_id}.*{gpu.serial}.* remap.*Remedy: reset."
    assert re.fullmatch(pattern, drained["node3"])


def test_a_health_check_program_drains_an_idle_node_after_an_xid(site):
    machine = build("gb200", site.folder / "gb200")
    settings = [f"HealthCheckProgram={documented_script(site.folder)}", "HealthCheckInterval=1"]
    with clusters.slurm(site, nodes=1, settings=settings, machines=[machine]):
        until(lambda: "node1.json" in site.run("find", "/run", "-maxdepth", "2"))
        assert not reasons(site)
        gpu = machine.plant("xid-79")
        until(lambda: reasons(site))
        assert re.search(f"{gpu.bus_id}.*Xid 79.*Remedy: reboot", reasons(site)["node1"])
