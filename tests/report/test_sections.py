"""The main figures and the suites' sections, from the made-up campaign."""

import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from seatrial.analysis.campaign import load_results
from seatrial.report import node_links
from seatrial.report.legends import legend_below
from seatrial.report.main_results import main_results
from seatrial.suites.node import report as node_report
from tests.rigs.fleets import FLOOR, add_case, fleet, names, on_each, read_again, verdict_of
from tests.rigs.showcase import write_showcase

RELEASED = Path(__file__).parents[1] / "releases/format-1/results/stored"


def test_the_main_figures_show_the_worst_of_what_is_at_fault(tmp_path):
    found = main_results(load_results(write_showcase(tmp_path)))
    at_fault = {x.anchor: x for x in reversed(found) if x.is_at_fault}
    assert len(found) == 8
    assert float(at_fault["links"].value.removesuffix(" GB/s")) == pytest.approx(11.7, abs=0.2)
    assert at_fault["node-gemm-flops"].value == "649.7 TFLOP/s"
    for anchor, words in (
        ("links", "between gpu09 and gpu20"),
        ("node-gemm-flops", "gpu03 gpu5"),
        ("node-mem-bw", "the limit is 50 GB/s"),
        ("commands-scratch-disk", "gpu15"),
        ("burn_in", "Short of that: gpu32"),
        ("storage", "Storage set the limit"),
    ):
        assert words in at_fault[anchor].detail


@pytest.mark.parametrize("metric", ["rate0", "rate*"])
def test_a_fleet_that_is_slow_everywhere_does_not_look_healthy(tmp_path, metric):
    criterion = FLOOR | {"metric": metric, "at_least": "800 TFLOP/s"}
    (found,) = main_results(load_results(fleet(tmp_path, criterion)))
    assert found.is_at_fault
    assert found.detail.endswith("the limit is 800 TFLOP/s.")


def add_ping_pong(folder):
    conditions = {"engine": "native", "transport": "TCP"}
    time = {"metric": "latency", "unit": "us", "better": "lower"}
    times = [
        time | {"value": value, "conditions": conditions | {"size_bytes": size}}
        for size, value in ((8, 2), (1024, 5.0004))
    ]
    add_case(folder, "mpi/imb-pingpong-2x1", names(2), times, subject="cluster")


def test_a_healthy_figure_does_not_stand_alone_for_a_benchmark_that_misses_a_criterion(tmp_path):
    add_ping_pong(fleet(tmp_path, {"benchmark": "mpi", "metric": "latency", "at_most": "5 us"}))
    verdict = verdict_of(tmp_path)
    found = [x for x in main_results(verdict.results, verdict.findings) if x.suite == "mpi"]
    assert [(x.value, x.is_at_fault) for x in found] == [("5.0004 µs", True), ("2 µs", False)]
    assert "at 1,024 bytes" in found[0].label


def test_a_sweep_that_was_measured_again_shows_the_median_and_not_its_first_reading(tmp_path):
    add_ping_pong(fleet(tmp_path))
    read_again(tmp_path, "mpi/imb-pingpong-2x1", 3, 4)
    assert main_results(load_results(tmp_path))[-1].value == "6 µs"


def test_the_figure_of_one_kind_of_device_among_several_names_that_kind(tmp_path):
    rates = [(7e5, {"device": "H100"}), (3e5, {"device": "A100"})]
    fleet(tmp_path)
    for node, (value, conditions) in zip(names(2), rates, strict=True):
        rate = {"metric": "bf16_flops", "value": value, "unit": "GFLOP/s", "node": node}
        rate["conditions"] = conditions | {"precision": "bf16"}
        add_case(tmp_path, f"node/more-{node}", [node], [rate], benchmark="gemm-flops")
    (found,) = main_results(load_results(tmp_path))
    assert (found.label, found.value) == ("Matrix product, bf16, H100", "700 TFLOP/s")


def test_a_sites_command_among_the_node_benchmarks_is_called_by_its_name(tmp_path):
    rates = [(x, {"command": "scratch"}) for x in (100, 50, 100)]
    on_each(fleet(tmp_path), "command", rates)
    assert main_results(load_results(tmp_path))[-1].label == "scratch, rate"


def test_smoke_and_cpu_figures_say_so_and_need_no_matplotlib():
    script = (
        "import sys, pathlib\n"
        "from seatrial.analysis.campaign import load_results\n"
        "from seatrial.report.main_results import main_results\n"
        "for x in main_results(load_results(pathlib.Path(sys.argv[1]))): print(x.suite, x.label)\n"
        "assert 'matplotlib' not in sys.modules"
    )
    lines = subprocess.check_output(
        [sys.executable, "-c", script, RELEASED], text=True
    ).splitlines()
    assert all(line.endswith("(smoke run)") for line in lines)
    on_cpu = [line.split()[0] for line in lines if "on the CPU" in line]
    assert on_cpu == ["node", "inference", "time_to_train"]


def test_the_table_of_nodes_keeps_every_one_that_trails_and_few_others():
    nodes = names(1024)
    shares = {"a": dict.fromkeys(nodes, 1), "b": dict.fromkeys(nodes, 0.99)}
    assert len(node_report.worst_nodes(shares)) == 16
    shares["a"] |= dict.fromkeys(nodes[500:800], 0.9)
    shares["b"] |= {nodes[-1]: 0.5}
    assert node_report.worst_nodes(shares) == [nodes[-1], *nodes[500:800]]


def test_only_whole_names_become_links_and_the_rest_stays_text():
    linked = node_links.within("<b> a1, a11 and a1.b.", ["a1", "a1.b"])
    assert linked == '&lt;b&gt; <a href="#node=a1">a1</a>, a11 and <a href="#node=a1.b">a1.b</a>.'


@pytest.mark.parametrize("label", ["gpu11 gpu6", "W" * 25, "a long name " * 20])
def test_a_legend_stays_within_its_plot(label):
    axes = (figure := Figure(figsize=(7, 3), layout="constrained")).subplots()
    for number in range(6):
        axes.plot([0, 1], label=f"{label} {number}")
    legend_below(figure)
    (legend,) = figure.legends
    assert legend.get_window_extent().width < figure.bbox.width
    assert len(legend.get_texts()) == 6


@pytest.mark.full
def test_the_sections_explain_each_missed_floor_and_name_each_bad_part(showcase_page):
    page = showcase_page
    search, slow, late = page.locator(".missed-floor").all_inner_texts()
    assert all(x in search for x in ("Why 27 accelerators", "77.2 GB/s", "Storage set the limit"))
    # 90% of 32 accelerators' 7 samples of 146.6 MB in 0.323 s, from storage that gives 76 GB/s.
    assert all(x in slow for x in ("unet3d-h100-x32", "91.5 GB/s", "75.", "Storage set the limit"))
    assert all(x in late for x in ("The client set the limit", "35.1% waking late"))
    assert page.locator("#mounts b").all_inner_texts() == ["flock", "nconnect=16", "nconnect=4"]
    sweep = page.inner_text(".sweep")
    assert all(x in sweep for x in ("readers", "outside the rules", "failed", "Stale file handle"))
    for table, nodes in (
        ("#culprits", ["gpu09", "gpu20", "gpu26"]),
        (".search .found", ["gpu26"]),
        ("#seeded-odd", ["gpu18"]),
        ("#nodes tr:has(b)", ["gpu03", "gpu07", "gpu11", "gpu12", "gpu13", "gpu21"]),
    ):
        assert sorted(page.locator(f"{table} a[href^='#node=']").all_inner_texts()) == nodes
