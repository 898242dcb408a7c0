"""`seatrial evidence`: what a vendor gets, and what stays at the site."""

import json
import re
import shlex
import shutil
import tarfile
import zipfile
from pathlib import Path

from seatrial.core.errors import Defect
from seatrial.core.health import MEANWHILE
from seatrial.core.result import Result
from tests.rigs.campaigns import commands, measure_pending, output_of
from tests.rigs.evidence import BAD, CASE, at, attempted, bus_id, respecified, with_hardware
from tests.rigs.fleets import add_case, edited, names, read_again, replan
from tests.rigs.site import NODE

STORED = Path(__file__).parents[1] / "releases/format-1/results/stored"
SECRET = "hunter2 <&> 'x'"


def archive(site, folder, node=BAD):
    """Each file's text, by its path inside the archive's folder."""
    (output := site.folder / "out.tar.gz").unlink(missing_ok=True)
    output_of(site, "evidence", folder, node, "--output", output)
    with tarfile.open(output) as opened:
        assert all(entry.isfile() for entry in opened)
        return {x.name.partition("/")[2]: opened.extractfile(x).read().decode() for x in opened}


def test_it_holds_the_nodes_evidence_and_no_other_nodes(site):
    folder = with_hardware(site.results)
    read_again(folder, CASE, 1, 1)
    defect = Defect("wrong result", (BAD,), "gpu1")
    attempted(folder, CASE, at(1), "bad sum", status="failed", cause="Wrong.", defect=defect)
    fault = next(x for x in json.loads(archive(site, folder)["history.json"])["history"] if x["id"])
    output_of(site, "clear", folder, fault["id"], "--reason", "a loose cable")
    output_of(site, "waive", folder, BAD, "--reason", "for a discount")
    files = archive(site, folder)
    for name in ("spec.json", "result.json", "attempts.jsonl", "log.txt"):
        assert {f"{CASE}/{name}", f"inventory/{BAD}/{name}"} <= files.keys()
    assert sum(name.startswith("confirm/") for name in files) == 2
    for name in ("summary.html", "summary.txt", "evidence.html", "findings.json", "inventory.json"):
        assert "SN-gpu0003-2" in files[name]
        assert "CHASSIS-gpu0003" in files[name]
    history = json.loads(files["history.json"])["history"]
    assert [(x["event"], x["text"]) for x in history] == [
        ("fault", "Wrong."),
        ("clear", "a loose cable"),
    ]
    assert {x["effect"] for x in json.loads(files["findings.json"])["findings"]} == {"waived"}
    assert len(json.loads(files["measurements.json"])["measurements"]) == 5 * 8
    everything = "".join([*files, *files.values()])
    for private in ("gpu0001", "gpu0002", "gpu0004", "discount", str(site.folder)):
        assert private not in everything


def test_secrets_and_foreign_files_stay_behind(site):
    folder = with_hardware(site.results)
    env = {"SITE_LOGIN": SECRET, "NCCL_DEBUG": "WARN"}
    respecified(folder, CASE, env=env, settings={"run": ["./a", "--token", "hunter3"]})
    launch = {"ssh_flags": ["-i", "/keys/hunter4"], "container": {"flags": ["DB_PASS=hunter5"]}}
    (folder / CASE / "launch.json").write_text(json.dumps(launch))
    site.environment["MILVUS_TOKEN"] = "hunter6-from-the-shell"
    said = f"{SECRET} hunter3 hunter5 hunter6-from-the-shell"
    defect = Defect("wrong result", (BAD,), "gpu1")
    attempted(folder, CASE, at(1), said, status="failed", cause=f"Said {said}", defect=defect)
    (folder / CASE / "notes.txt").write_text("hunter7")
    (site.folder / "private").write_text("hunter8")
    (log := folder / "inventory" / BAD / "log.txt").unlink()
    log.symlink_to(site.folder / "private")
    files = archive(site, folder)
    assert [name for name, text in files.items() if "hunter" in text] == []
    assert json.loads(files[f"{CASE}/spec.json"])["env"] == {"NCCL_DEBUG": "WARN"}
    assert "SITE_LOGIN" in files["commands.txt"]
    assert f"inventory/{BAD}/log.txt: it is no readable, plain file" in files["contents.txt"]


def test_of_a_shared_case_it_holds_the_nodes_own_part(site):
    folder, nodes = with_hardware(site.results, slow={}), names(4)
    slow = {"kind": "node", "rail": "a/1", "metric": "bandwidth", "unit": "B/s", "nodes": [BAD]}
    rail = {"name": "a/1", "nodes": nodes, "pairs": "0 1 2 5e10\n1 2 2 1e10\n2 3 2 2e10\n"}
    details = {"findings": [slow | {"value": 1e10, "healthy": 5e10}], "rails": [rail]}
    rates = [{"metric": "median_bandwidth", "value": 1, "node": node} for node in nodes]
    add_case(
        folder, "mpi/links", nodes, rates, benchmark="links", subject="cluster", details=details
    )
    files = archive(site, folder)
    excerpt = json.loads(files["mpi/links/result-excerpt.json"])
    assert [x["node"] for x in excerpt["measurements"]] == [BAD]
    assert [x["bytes_per_s"] for x in excerpt["links"]] == [1e10, 2e10]
    assert "mpi/links/result.json" not in files
    assert "NIC-gpu0003" in files["summary.txt"]
    assert "mpi/links/result-excerpt.json" not in archive(site, folder, "gpu0001")


def test_a_healthy_a_dead_and_an_excluded_node_each_get_one(site):
    folder = with_hardware(site.results, slow={})
    plan = json.loads((folder / "plan.json").read_text())
    del plan["fingerprints"]["gpu0004"]
    plan["cases"] = [x for x in plan["cases"] if x["spec"]["nodes"] != ["gpu0004"]]
    replan(folder, **plan | {"excluded": ["gpu0004"], "dead": {"gpu0002": "It does not answer."}})
    assert "There is no finding" in archive(site, folder, "gpu0001")["summary.txt"]
    assert "It does not answer" in archive(site, folder, "gpu0002")["summary.txt"]
    files = archive(site, folder, "gpu0004")
    assert files["summary.txt"].startswith("gpu0004 was not fully tested (excluded).")
    assert "node/mem-bw-gpu0004/result.json" in files


def test_a_campaign_of_the_first_release_gets_one_with_the_manifest_that_its_case_reads(site):
    folder = shutil.copytree(STORED, site.results)
    replan(folder, acceptance={"criteria": [{"metric": "token_rate", "at_least": "1e9 tokens/s"}]})
    files = archive(site, folder, "node1")
    (spec,) = (x for name, x in files.items() if re.fullmatch("inference/.*/spec.json", name))
    fetched = json.loads(spec)["settings"]["fetched_in"]
    assert Result.model_validate_json(files[f"{fetched}/manifest.json"]).details["model"]
    assert "node/gemm-flops-node1/result.json" in files
    assert "The serial number was not recorded" in files["summary.txt"]


def test_it_overwrites_nothing_and_names_the_nearest_nodes(site):
    folder = with_hardware(site.results)
    assert "Wrote evidence-default-gpu0003.tar.gz" in output_of(site, "evidence", folder, BAD)
    (taken := site.folder / "evidence-default-gpu0003.tar.gz").write_text("mine")
    assert "exists already" in output_of(site, "evidence", folder, BAD, code=1)
    assert taken.read_text() == "mine"
    assert "names are: gpu0003" in output_of(site, "evidence", folder, "gpu003", code=1)
    assert "no folder a" in output_of(site, "evidence", folder, BAD, "-o", "a/b.zip", code=1)
    output_of(site, "evidence", folder, BAD, "-o", "b.zip")
    with zipfile.ZipFile(site.folder / "b.zip") as opened:
        assert "evidence-default-gpu0003/summary.html" in opened.namelist()


def test_its_command_runs_from_the_unpacked_archive(site):
    campaign = {
        "node": commands(own="echo 70"),
        "accept": [{"metric": "rate", "at_least": "80 MB/s"}],
    }
    campaign["confirm"] = "off"
    assert not measure_pending(site, campaign)
    files = archive(site, "campaign.yaml", NODE)
    shutil.rmtree(site.results)
    for name, text in files.items():
        (site.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (site.folder / name).write_text(text)
    (finding,) = json.loads(files["findings.json"])["findings"]
    _, *words = shlex.split(finding["evidence"]["commands"][0]["command"])
    assert f"It ran on {NODE}." in output_of(site, *words)
    assert '<pre class="log">70</pre>' in files["evidence.html"]


def test_a_variable_that_holds_a_benchmarks_name_spoils_no_command(site):
    respecified(folder := with_hardware(site.results), CASE, env={"JOB_NAME": "gemm-flops"})
    assert f"  seatrial measure {CASE}/spec.json\n" in archive(site, folder)["commands.txt"]


def test_a_damaged_file_is_left_out_and_named(site):
    folder = with_hardware(site.results)
    (folder / CASE / "spec.json").write_text('{"env": null}')
    (shelf := folder / "inventory" / BAD / "superseded").mkdir()
    (shelf / "1-result.json").write_text('{"spec": null}')
    files = archive(site, folder)
    assert f"{CASE}/spec.json: it is damaged" in files["contents.txt"]
    assert "superseded/1-result.json: it is damaged" in files["contents.txt"]
    assert f"{CASE}/result.json" in files


def test_a_shared_cases_cause_keeps_only_this_nodes_serial_numbers(site):
    seen = (f"{x}: gpu1 (0000:19:00.0, serial SN-{x}-1) reported Xid 13." for x in names(4))
    ending = {"status": "failed", "cause": f"Wrong.{MEANWHILE}{' '.join(seen)}", "hosts": names(4)}
    folder, defect = with_hardware(site.results, slow={}), Defect("wrong result", (BAD,), "gpu1")
    attempted(folder, "mpi/sums", at(1), defect=defect, **ending)
    files = archive(site, folder)
    assert "SN-gpu0003-1" in files["mpi/sums/attempts.jsonl"]
    assert set(re.findall(r"SN-(gpu\d+)", "".join(files.values()))) == {BAD}


def test_an_unreadable_or_odd_inventory_stops_nothing(site):
    folder = with_hardware(site.results)
    (shelf := folder / "inventory" / BAD / "superseded").mkdir()
    (shelf / "1-result.json").mkdir()
    (shelf / "2-result.json").write_text('{"format": 99}')
    assert "SN-gpu0003-2" in archive(site, folder)["summary.txt"]
    for identity in (None, {"node": None, "gpus": {bus_id(2): None}, "disks": []}):
        with edited(folder, f"inventory/{BAD}") as result:
            result["details"]["identity"] = identity
        assert "GPU-gpu0003-2" in archive(site, folder)["summary.txt"]
