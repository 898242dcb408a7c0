import json

import pytest

from tests.rigs import clusters
from tests.rigs.inference import install_echo, prompt_file, write
from tests.rigs.site import NODE, SEATRIAL


def echo(site, **config):
    site.environment["PYTHONPATH"] = str(install_echo(site.folder / "packages"))
    return {"name": "echo", "config": config}


@pytest.mark.full
def test_under_slurm_one_fetch_serves_all_nodes_and_the_slow_device_is_drained(site):
    site.profile = "slurm"
    providers = [echo(site, pace_s=0.05, slow_on="node3 gpu1")]
    campaign = {
        "scale": "full",
        "inference": {"models": "random:tiny", "providers": providers, "lengths": "8/8"},
        "accept": [{"benchmark": "llm", "metric": "token_rate", "at_least": "8 tokens/s"}],
    }
    with clusters.slurm(site, nodes=3):
        site.snakemake(campaign)
    (manifest,) = site.results.glob("inference/*/manifest.json")
    assert "srun" not in json.loads(manifest.read_text())["provenance"]["command"]
    site.prefix = []
    said = site.run(*SEATRIAL, "verdict", site.results, fails=True)
    assert "node3: llm: gpu1 token_rate" in said
    assert "Performance outliers on node3" in said
    assert (site.results / "drain.txt").read_text() == "node3\n"
    assert "6 × made-up GPU" in (site.results / "report.html").read_text()


def test_a_crash_fails_its_own_case_and_only_an_edited_prompt_is_measured_again(site):
    def measured():
        result = site.result(f"inference/tiny-random-echo-{NODE}")
        return {x.conditions.get("category"): x.conditions for x in result.measurements}

    providers = [echo(site), {"name": "echo", "config": {"crash": 1}}, "WindowsML"]
    write(site.folder / "p.json", prompt_file(category="P"))
    write(site.folder / "q.json", prompt_file(category="Q"))
    settings = {"models": "random:tiny", "prompts": ["p.json", "q.json"], "providers": providers}
    assert "crashed with signal SIGSEGV" in site.snakemake({"inference": settings}, fails=True)
    assert "needs Windows" in site.result("inference/*windowsml*").reason
    first, before = site.stored(), measured()

    downloads = (site.folder / "downloads").rename(site.folder / "elsewhere")
    settings |= {"providers": providers[:1], "download": "skip_all"}
    site.snakemake({"inference": settings})
    assert (site.stored(), (site.folder / "downloads").exists()) == (first, False)

    downloads.rename(site.folder / "downloads")
    write(site.folder / "p.json", prompt_file(category="<b>edited"))
    write(site.folder / "q.json", prompt_file("a longer prompt than before", category="Q"))
    site.snakemake({"inference": settings})
    after = measured()
    assert after["<b>edited"]["model"] == "tiny (random weights)"
    assert "&lt;b&gt;edited" in (site.results / "report.html").read_text()
    assert after["<b>edited"]["prompts"] == before["P"]["prompts"]
    assert after["Overall"]["prompts"] != before["Overall"]["prompts"]
