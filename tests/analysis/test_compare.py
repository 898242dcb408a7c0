from itertools import pairwise

import numpy as np
import pytest

from benchmarks.error_rates import Fleet
from seatrial.analysis.campaign import load_results
from seatrial.analysis.compare import compare
from seatrial.cli.main import main
from tests.rigs.fleets import add_case, edited, fleet, names

EVERY = [(f"gpu{node:04}", f"gpu{gpu}") for node in range(1, 7) for gpu in range(8)]


@pytest.fixture
def compared(tmp_path, capsys):
    old = fleet(tmp_path / "old")

    def compare(new):
        return main(["compare", str(old), str(new)]), "".join(capsys.readouterr())

    return compare


@pytest.mark.parametrize("seed", range(1, 6))
def test_noise_is_no_regression(compared, tmp_path, seed):
    code, said = compared(fleet(tmp_path / "new", seed=seed))
    assert code == 0
    assert "of 240 measurements, 0 are worse and 0 better" in said


@pytest.mark.parametrize(
    ("slow", "code", "words"),
    [
        ({("gpu0002", "gpu1"): 0.85}, 1, "5 are worse and 0 better"),
        ({("gpu0002", "gpu1"): 1.15}, 0, "0 are worse and 5 better"),
        (dict.fromkeys(EVERY, 0.94), 1, "parts of gpu[0001-0006]"),
    ],
)
def test_what_moved_is_shown_and_only_a_loss_fails(compared, tmp_path, slow, code, words):
    found, said = compared(fleet(tmp_path / "new", seed=1, slow=slow))
    assert (found, words in said) == (code, True)


def test_a_change_of_means_is_shown_beside_the_loss(compared, tmp_path):
    with edited(new := fleet(tmp_path / "new"), "inventory/gpu0002") as result:
        result["details"]["kernel"] = "6.2"
    with edited(new, "node/mem-bw-gpu0002") as result:
        result["measurements"][0] |= {"value": 1e5}
        result["measurements"][0]["conditions"]["device"] = "older GPU"
    code, said = compared(new)
    assert code == 1
    assert "device was made-up GPU, and is older GPU" in said
    assert "Inventory of gpu0002: kernel was 6.1, and is 6.2" in said


def test_a_lost_figure_is_a_regression_and_a_node_left_out_is_not(compared, tmp_path):
    new = fleet(tmp_path / "new", nodes=4)
    code, said = compared(new)
    assert (code, "leaves them out: gpu[0005-0006]" in said) == (0, True)
    (new / "node/mem-bw-gpu0003/result.json").unlink()
    code, said = compared(new)
    assert (code, "node/mem-bw-* on gpu0003" in said) == (1, True)


def test_a_smoke_run_does_not_compare_with_a_full_one(compared, tmp_path):
    assert compared(fleet(tmp_path / "new", scale="smoke"))[0] == 3


def test_a_loss_on_half_of_the_nodes_does_not_pass_for_noise(compared, tmp_path):
    factors = {"gpu0001": 0.9, "gpu0002": 0.8, "gpu0003": 0.5}
    slow = {place: factors[place[0]] for place in EVERY if place[0] in factors}
    assert "120 are worse and 0 better" in compared(fleet(tmp_path / "new", seed=1, slow=slow))[1]


def test_a_loss_that_grows_with_the_size_does_not_pass_for_noise(tmp_path, capsys):
    for name, slope in (("old", 0), ("new", 0.03)):
        with edited(fleet(tmp_path / name, nodes=1), "node/mem-bw-gpu0001") as result:
            first = result["measurements"][0] | {"samples": []}
            points = ({"metric": f"bw_{2**n}", "value": 1 - slope * n} for n in range(23))
            result["measurements"] = [first | point for point in points]
    assert main(["compare", str(tmp_path / "old"), str(tmp_path / "new")]) == 1
    assert "21 are worse" in capsys.readouterr().out


@pytest.mark.parametrize("gpus", [1, 8])
@pytest.mark.parametrize(("nodes", "slow", "factor"), [(8, 3, 0.88), (64, 28, 0.85)])
def test_a_loss_of_many_nodes_that_differ_anyway_is_a_regression(nodes, slow, factor, gpus):
    for seed in range(3):
        truth = Fleet.of(nodes, "normal", 0.03, seed)
        old, new = truth.measured(), truth.slowed(slice(slow), factor).measured()
        one = new.series[0]
        found = compare(old, new, 0.05, only={one: list(range(0, 8 * nodes, 8 // gpus))})
        named = {x.node for move in found.moves if move.is_confirmed for x in move.locations}
        assert named == set(list(new.plan.fingerprints)[:slow])


def test_one_odd_reading_is_shown_and_is_no_regression(compared, tmp_path):
    with edited(new := fleet(tmp_path / "new", seed=1), "node/mem-bw-gpu0002") as result:
        result["measurements"][0]["value"] *= 0.8
    code, said = compared(new)
    assert (code, "worse?" in said, "1 more may be worse" in said) == (0, True, True)


def test_another_file_system_under_the_data_is_shown(tmp_path, capsys):
    for name, options in (("old", "rw,flock"), ("new", "rw,localflock")):
        with edited(fleet(tmp_path / name), "inventory/gpu0001") as result:
            mount = {"type": "lustre", "source": "mgs:/a", "options": options}
            result["details"]["file_system"] = mount
    assert main(["compare", str(tmp_path / "old"), str(tmp_path / "new")]) == 0
    said = capsys.readouterr().out
    assert ("data folder was lustre" in said, "localflock" in said) == (True, True)


def test_a_loss_in_one_slot_of_every_node_is_a_regression(tmp_path):
    slow = {(node, "gpu2"): 0.5 for node in names(8)}
    folders = fleet(tmp_path / "old", nodes=8), fleet(tmp_path / "new", nodes=8, seed=1, slow=slow)
    assert main(["compare", *map(str, folders)]) == 1


@pytest.mark.parametrize("nodes", [1, 3])
def test_the_noisy_sizes_of_a_few_nodes_are_seldom_a_regression(tmp_path, nodes):
    def measured(seed):
        folder, random = fleet(tmp_path / str(seed), nodes=nodes), np.random.default_rng(seed)
        for node in names(nodes):
            sizes = [(2**n, random.normal(1, 0.04 if n < 15 else 0.005)) for n in range(3, 34)]
            sweep = [{"metric": f"bw_{size}", "value": x, "node": node} for size, x in sizes]
            add_case(folder, f"node/sweep-{node}", [node], sweep)
        return load_results(folder)

    campaigns = map(measured, range(21))
    assert sum(compare(*pair, 0.05).has_regressed for pair in pairwise(campaigns)) <= 1
