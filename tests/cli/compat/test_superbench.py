import json
import math
import re
from pathlib import Path

import openpyxl
import pytest
import yaml

from seatrial.analysis.superbench.raw import read_raw
from seatrial.cli.main import main
from tests.rigs import needs
from tests.rigs.fleets import FLOOR, fleet

SLOW = {"function": "variance", "criteria": "lambda x:x<-0.05", "categories": "Slow"}
HIGH = {"function": "value", "criteria": "lambda x:x>5", "categories": "High", "metrics": "b/m"}
MEAN = {"statistics": "mean", "categories": "All", "metrics": "b/m"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def data():
    return needs.public_data("superbench")


def result(*words):
    return main(["result", *map(str, words), "--output-dir", "out"])


def written():
    (path,) = Path("out").glob("*[!~]")
    return path


def cells(path):
    book = openpyxl.load_workbook(path)
    return {x.title: [[cell.value for cell in row] for row in x.iter_rows()] for x in book}


def assert_same(expected):
    if expected.suffix == ".xlsx":
        ours, theirs = cells(written()), cells(expected)
        assert list(ours) == list(theirs)
        for name, rows in theirs.items():
            for our, their in zip(ours[name], rows, strict=True):
                # SuperBench merges a category's cells, where we repeat it.
                start = name == "Summary" and their[0] is None
                assert our[start:] == pytest.approx(their[start:])
    elif expected.suffix in (".md", ".html"):
        assert written().read_text() == expected.read_text()
    else:
        ours, theirs = (
            json.loads(x if x[0] == "[" else f"[{','.join(x.splitlines())}]")
            for x in (written().read_text(), expected.read_text())
        )
        assert [list(row) for row in ours] == [list(row) for row in theirs]
        for our, their in zip(ours, theirs, strict=True):
            assert our == {
                k: pytest.approx(x, 1e-12, 1e-10) if type(x) is float else x
                for k, x in their.items()
            }


@pytest.mark.full
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", "diagnosis_summary.xlsx"),
        *((f"--output-file-format {x}", f"diagnosis_summary.{x}") for x in ("jsonl", "md", "html")),
        ("--output-file-format json", "diagnosis_summary_json.json"),
        ("--output-file-format json --output-all", "diagnosis_summary.json"),
    ],
)
def test_diagnosis_is_superbenchs(data, flags, expected):
    files = [data / "diagnosis" / f"test_{x}" for x in ("results.jsonl", "rules.yaml")]
    baseline = ["-b", data / "diagnosis/test_baseline.json"]
    assert result("diagnosis", "-d", files[0], "-r", files[1], *baseline, *flags.split()) == 1
    assert_same(data / "diagnosis" / expected)


@pytest.mark.full
def test_diagnosis_without_a_baseline_is_superbenchs(data):
    data /= "diagnosis"
    files = ["-d", data / "test_results.jsonl", "-r", data / "test_rules_without_baseline.yaml"]
    assert result("diagnosis", *files, "--output-file-format", "jsonl") == 1
    assert_same(data / "without_baseline_expected.jsonl")


@pytest.mark.full
@pytest.mark.parametrize(("form", "suffix"), [("md", "md"), ("html", "html"), ("excel", "xlsx")])
def test_the_summary_is_superbenchs(data, form, suffix):
    files = ["-d", data / "diagnosis/test_results.jsonl"]
    files += ["-r", data / "summary/test_summary_rules.yaml"]
    assert result("summary", *files, "--output-file-format", form) == 0
    assert_same(data / f"summary/results_summary.{suffix}")


@pytest.mark.full
@pytest.mark.parametrize("checked", [False, True])
def test_the_baseline_is_superbenchs_with_more_digits(data, checked):
    stem = data / "baseline/test_generate_baseline"
    files = ["-d", f"{stem}_results.jsonl", "-sr", f"{stem}_summary_rules.yaml"]
    if checked:
        files += ["-dr", f"{stem}_diagnosis_rules.yaml"]
    assert result("generate-baseline", *files) == 0
    ours = json.loads(written().read_text())
    rounded = {name: float(f"{x:.2g}" if x < 1 else f"{x:.2f}") for name, x in ours.items()}
    assert rounded == json.loads((data / "baseline/expected_baseline.json").read_text())
    assert rounded != ours


@pytest.mark.full
def test_a_production_file_has_each_idle_pattern_named(data, capsys):
    baseline = data / "azure-ndv4/baseline.json"
    own = {name + ":0": value for name, value in json.loads(baseline.read_text()).items()}
    files = ["-r", data / "azure-ndv4/rule.yaml", "-b", baseline]
    assert result("diagnosis", "-d", raw(a=own), *files) == 0
    (warning,) = capsys.readouterr().err.splitlines()
    assert r"gemm-flops/*_tc_.*:\d* matches no metric" in warning


def raw(**nodes):
    """Each node's metrics, or its value of b/m."""
    rows = ({"node": k} | (x if isinstance(x, dict) else {"b/m": x}) for k, x in nodes.items())
    Path("raw.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "raw.jsonl"


def rules(name="rules.yaml", **listed):
    Path(name).write_text(yaml.safe_dump({"superbench": {"rules": listed}}, sort_keys=False))
    return name


def defects(data, *flags, **listed):
    words = ["-d", data, "-r", rules(**listed), "--output-file-format", "json", "--output-all"]
    code = result("diagnosis", *words, *flags)
    found = {x["index"]: x for x in json.loads(written().read_text()) if not x["diagnosis/accept"]}
    assert code == bool(found)
    return found


def test_a_node_that_lacks_a_metric_or_is_absent_is_defective():
    found = defects(raw(n1=1, n2={"b/other": 1}), "--nodes", "n[1-3]", high=HIGH)
    assert {k: x["diagnosis/issue_details"] for k, x in found.items()} == dict.fromkeys(
        ["n2", "n3"], "b/m_miss"
    )


def test_a_joint_rule_that_cannot_be_judged_is_no_pass():
    data = raw(good={"b/m:0": 1, "b/m:1": 1}, gap={"b/m:1": 1}, zero={"b/m:0": 0, "b/m:1": 0})
    even = 'lambda x: min(x["a"].values(), ) / max(x["a"].values()) < 0.9'
    stored = {"store": True, "categories": "A", "metrics": "b/m"}
    joint = {"function": "multi_rules", "criteria": even, "categories": "Uneven"}
    assert set(defects(data, a=stored, joint=joint)) == {"gap", "zero"}


def test_stored_counts_fail_a_node_only_together_and_a_comma_is_no_issue():
    data = raw(one={"b/m:0": 9, "b/m:1": 1}, two={"b/m:0": 9, "b/m:1": 9})
    joint = {"function": "multi_rules", "criteria": 'lambda x:max(x["a"],0)>=2', "categories": "J"}
    found = defects(data, a=HIGH | {"store": True}, joint=joint)
    assert {k: x["diagnosis/issue_num"] for k, x in found.items()} == {"two": 3}


def test_a_failure_check_fails_on_a_pattern_that_matches_nothing():
    found = defects(raw(n=1), check=HIGH | {"function": "failure_check", "metrics": ["b/m", "c/x"]})
    assert found["n"]["diagnosis/issue_details"] == "c/x_miss"


def test_rules_of_one_category_add_up_and_only_ranks_are_pooled():
    data = raw(n={"b:1/m1": 1, "b/m": 2, "b/n:0": 3, "b/n:1": 5})
    first, second = (MEAN | {"aggregate": True, "metrics": x} for x in ("b:*.*/m", "b/n"))
    assert result("summary", "-d", data, "-r", rules(a=first, b=second)) == 0
    rows = written().read_text().splitlines()[3:-1]
    assert rows == ["| b/m | mean | 2.0 |", "| b:1/m1 | mean | 1.0 |", "| b/n | mean | 4.0 |"]


def test_a_baseline_leaves_out_both_extremes_and_keeps_earlier_entries():
    Path("old.json").write_text('{"b/kept": 7}')
    values = {"a": 99, "b": 100, "c": 101.5, "d": 102, "slow": 50, "wild": 1e6}
    data = raw(**{name: {"b/m": x, "b/kept": 1} for name, x in values.items()})
    stored = {"store": True, "categories": "A", "metrics": "b/m"}
    files = ["-sr", rules(a=MEAN | {"metrics": "b/.*"}), "-b", "old.json"]
    files += ["-dr", rules("checks.yaml", s=stored, a=SLOW | {"metrics": "b/.*"})]
    assert result("generate-baseline", "-d", data, *files) == 0
    assert json.loads(written().read_text()) == {"b/kept": 7, "b/m": 100.625}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"criteria": "lambda x: open('made', 'w')"}, "rules.yaml, line 3: rule a: criteria: "),
        ({"criteria": "lambda x:x+1"}, "neither true nor false"),
        ({"metircs": "b/m"}, "the nearest valid one is 'metrics'"),
        ({"metrics": "b/("}, "no regular expression"),
        ({"metrics": "c/m"}, "nothing was checked"),
        ({"function": "variance"}, "b/m has no baseline"),
        ({"function": "multi_rules", "criteria": 'lambda x:x["z"]>1'}, "no earlier rule stores"),
    ],
)
def test_a_wrong_rule_is_an_error_and_writes_nothing(capsys, change, cause):
    assert result("diagnosis", "-d", raw(n=1), "-r", rules(a=HIGH | change)) == 3
    assert cause in capsys.readouterr().err
    assert {path.name for path in Path().iterdir()} == {"raw.jsonl", "rules.yaml"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"node": "x", "b/m": ', "not valid JSON"),
        ('{"node": "n"}', "line 1 already"),
        ("{}", "node"),
    ],
)
def test_damaged_results_are_named_with_their_line(capsys, line, cause):
    Path("raw.jsonl").write_text(f'{{"node": "n", "b/m": 1}}\n\n{line}\n')
    assert result("summary", "-d", "raw.jsonl", "-r", rules(a=MEAN)) == 3
    assert "raw.jsonl, line 3: " in (said := capsys.readouterr().err)
    assert cause in said


@pytest.mark.parametrize("form", ["excel", "html", "md"])
def test_a_nodes_name_stays_text(form):
    name = "=1+1 <b>|x"
    words = ["-d", raw(**{name: 9}), "-r", rules(a=HIGH), "--output-file-format", form]
    assert result("diagnosis", *words) == 1
    if form == "excel":
        first = [sheet["A2"] for sheet in openpyxl.load_workbook(written())]
        assert [(cell.value, cell.data_type) for cell in first] == [(name, "s")] * 2
    else:
        assert {"html": "=1+1 &lt;b&gt;|x", "md": r"=1+1 \<b>\|x"}[form] in written().read_text()


def test_a_file_that_is_in_the_way_is_kept():
    Path("out").mkdir()
    Path("out/baseline.json").write_text('{"b/x": 1}')
    assert result("generate-baseline", "-d", raw(n=1), "-sr", rules(a=MEAN)) == 0
    assert Path("out/baseline.json.~1~").read_text() == '{"b/x": 1}'


def test_a_campaign_and_its_export_give_one_diagnosis(tmp_path):
    campaign = fleet(tmp_path / "fleet", slow={("gpu0003", "gpu5"): 0.8})
    (campaign / "node/mem-bw-gpu0001/result.json").unlink()
    assert result("export", "-d", campaign) == 0
    exported = written().rename("exported.jsonl")
    Path("b.json").write_text('{"mem-bw/rate1": 700000}')
    rule = SLOW | {"metrics": r"mem-bw/rate1:\d+"}
    found, again = (defects(x, "-b", "b.json", a=rule) for x in (campaign, exported))
    assert found == again
    assert found["gpu0003"]["diagnosis/issue_details"].startswith("mem-bw/rate1:5(")
    assert set(found) == {"gpu0001", "gpu0003"}


def baseline(data, **checks):
    files = ["-sr", rules(a=MEAN | {"aggregate": True, "metrics": ["b/[mn]", "c/m"]})]
    files += ["-dr", rules("checks.yaml", **checks)] if checks else []
    assert result("generate-baseline", "-d", data, *files) == 0
    return json.loads(written().read_text())


HEALTHY = {"b/m:0": 100, "b/m:1": 100, "b/n": 10, "c/m": 50, "d/return_code": 0, "e/m": 8}
SHADED = {"b/m:1": 97, "b/n": 9.7, "c/m": 48.5}  # within every rule, and unlike the others
FAILED = HIGH | {"function": "failure_check", "criteria": "lambda x:x>0", "metrics": "d/return"}
UNEVEN = 'lambda x: min(x["s"].values()) / max(x["s"].values()) < 0.98'


@pytest.mark.parametrize(
    ("own", "checks"),
    [
        ({"b/m:0": 70}, {}),
        ({"e/m": 4}, {"r": SLOW | {"metrics": "e/m"}}),  # which gets no baseline
        ({"e/m": 10}, {"r": HIGH | {"metrics": "e/m", "criteria": "lambda x:x>9"}}),
        ({"d/return_code": 32}, {"r": FAILED}),
        ({"d/return_code": None}, {"r": FAILED | {"metrics": ["d/return", "idle/x"]}}),
        (
            {},
            {
                "s": {"store": True, "categories": "S", "metrics": "b/m"},
                "r": {"function": "multi_rules", "criteria": UNEVEN, "categories": "U"},
            },
        ),
    ],
)
def test_a_node_that_breaks_any_rule_is_in_no_baseline(capsys, own, checks):
    data = raw(n1=HEALTHY, n2=HEALTHY, n3=HEALTHY | SHADED | own)
    found = baseline(data, slow=SLOW | {"metrics": ["b/.*", "c/m"]}, **checks)
    assert found == {"b/m": 100, "b/n": 10, "c/m": 50}
    assert f"Left out n3: the rule {'r' if checks else 'slow'}" in capsys.readouterr().out


def test_a_node_that_barely_breaks_a_rule_is_left_out_of_that_benchmark(capsys):
    data = raw(n1=HEALTHY, n2=HEALTHY, n3=HEALTHY | SHADED | {"b/m:0": 92})
    found = baseline(data, slow=SLOW | {"metrics": ["b/.*", "c/m"]})
    assert found == {"b/m": 100, "b/n": 10, "c/m": 49.5}
    assert "Left n3 out of b: the rule slow" in capsys.readouterr().out


def test_of_two_nodes_the_slow_one_is_left_out_whichever_way_is_good():
    late = SLOW | {"criteria": "lambda x:x>0.05", "metrics": "b/m"}
    assert baseline(raw(n1=100, n2=150), late=late) == {"b/m": 100}
    assert baseline(raw(n1=100, n2=150), slow=SLOW | {"metrics": "b/m"}) == {"b/m": 150}


def test_a_benchmark_that_failed_everywhere_gets_no_baseline_and_spares_the_others(capsys):
    each = HEALTHY | {"c/return_code": 31}
    checks = {"slow": SLOW | {"metrics": ["b/m", "c/m"]}, "r": FAILED | {"metrics": "c/return"}}
    assert baseline(raw(n1=each, n2=each), **checks) == {"b/m": 100}
    assert "no baseline, such as c/m" in capsys.readouterr().err


def test_if_each_node_barely_breaks_a_rule_the_other_values_count(capsys):
    data = raw(n={"b/m:0": 100, "b/m:1": 100, "b/m:2": 100, "b/m:3": 92})
    assert baseline(data, slow=SLOW | {"metrics": "b/m"}) == {"b/m": 100}
    assert "Every node is flagged in b" in capsys.readouterr().err


def test_equal_values_meet_a_rule_that_allows_no_difference():
    exact = SLOW | {"criteria": "lambda x:x!=0", "metrics": "b/m"}
    assert baseline(raw(n1=0.1, n2=0.1, n3=0.1), exact=exact) == {"b/m": 0.1}


def test_raw_results_without_rules_flag_no_node_and_say_so(capsys):
    assert baseline(raw(n1=100, n2=50)) == {"b/m": 75}
    assert "-dr" in capsys.readouterr().err


@pytest.mark.parametrize("checked", [False, True])
def test_a_campaigns_suspects_are_in_no_baseline(tmp_path, capsys, checked):
    campaign = fleet(tmp_path / "fleet", slow={("gpu0003", "gpu5"): 0.5})
    read = read_raw(campaign)
    rows = [read.row(index) for index, node in enumerate(read.nodes) if node != "gpu0003"]
    others = [x for row in rows for name, x in row.items() if name.startswith("mem-bw/rate1")]
    files = ["-sr", rules(a=MEAN | {"aggregate": True, "metrics": "mem-bw/rate1"})]
    lax = SLOW | {"criteria": "lambda x:x<-0.9", "metrics": "mem-bw/rate1"}
    files += ["-dr", rules("checks.yaml", lax=lax)] if checked else []
    assert result("generate-baseline", "-d", campaign, *files) == 0
    expected = {"mem-bw/rate1": pytest.approx(sum(others) / len(others))}
    assert json.loads(written().read_text()) == expected
    assert "Left out gpu0003: the verdict's suspects" in capsys.readouterr().out


def test_a_campaign_of_suspects_gives_no_baseline(tmp_path, capsys):
    campaign = fleet(tmp_path / "fleet", FLOOR | {"at_least": "9 PFLOP/s"})
    summary = rules(a=MEAN | {"metrics": "mem-bw/rate1"})
    assert result("generate-baseline", "-d", campaign, "-sr", summary) == 3
    assert "Only flagged nodes" in capsys.readouterr().err


def test_an_older_baseline_need_not_have_the_sustained_rates(capsys):
    rates = {"gemm-flops/fp32_flops:0": 100, "gemm-flops/sustained_fp32_flops:0": 70}
    Path("raw.jsonl").write_text(json.dumps({"node": "n1"} | rates))
    Path("baseline.json").write_text(json.dumps({"gemm-flops/fp32_flops": 100}))
    for pattern, code in ((".*ops", 0), ("sustained", 3)):
        rule = SLOW | {"metrics": f"gemm-flops/{pattern}"}
        Path("rules.yaml").write_text(json.dumps({"superbench": {"rules": {"a": rule}}}))
        files = ["-d", "raw.jsonl", "-r", "rules.yaml", "-b", "baseline.json"]
        assert result("diagnosis", *files) == code
        assert "no baseline" in capsys.readouterr().err


LOSS, SEED = "b/deterministic_loss:0", "b/deterministic_config_seed"
SAME = {LOSS: 2.302585124969482, "b/deterministic_loss:1": 0.1, SEED: 123456789012, "b/sum": 1 / 3}


def exact_rules():
    rule = SLOW | {"criteria": "lambda x: x != 0", "metrics": "b/.*"}
    return rules(exact=rule), rules("s.yaml", a=MEAN | {"metrics": "b/.*", "aggregate": True})


def test_identical_nodes_pass_a_check_for_silent_corruption():
    checks, summary = exact_rules()
    assert result("generate-baseline", "-d", raw(a=SAME, b=SAME, c=SAME), "-sr", summary) == 0
    assert json.loads(written().read_text()) == SAME
    assert result("diagnosis", "-d", "raw.jsonl", "-r", checks, "-b", written()) == 0


@pytest.mark.parametrize("is_checked", [False, True])
def test_one_wrong_bit_condemns_its_node_alone_and_shows(is_checked, capsys):
    (checks, summary), wrong = exact_rules(), math.nextafter(SAME[LOSS], 3)
    files = ["-d", raw(a=SAME | {LOSS: wrong}, b=SAME, c=SAME)]
    result("generate-baseline", *files, "-sr", summary, *(["-dr", checks] if is_checked else []))
    assert ("nodes disagree" in capsys.readouterr().err) != is_checked
    files += ["-r", checks, "-b", written().rename("baseline.json")]
    assert result("diagnosis", *files, "--output-file-format", "json") == 1
    (row,) = json.loads(written().read_text())
    assert (row["index"], row[LOSS] > 0) == ("a", True)
    assert f"B/L: {SAME[LOSS]} VAL: {wrong}" in row["diagnosis/issue_details"]


@pytest.mark.parametrize("losses", [[2.3, 2.5], [2.3, 2.3, 2.5, 2.5], [2.3, 2.4, 2.9]])
def test_without_a_majority_no_node_is_taken_for_right(losses, capsys):
    checks, summary = exact_rules()
    files = ["-d", raw(**{f"n{n}": SAME | {LOSS: x} for n, x in enumerate(losses)})]
    assert result("generate-baseline", *files, "-sr", summary, "-dr", checks) == 0
    assert "No value has a majority" in capsys.readouterr().err
    assert result("diagnosis", *files, "-r", checks, "-b", written()) == 1
    assert f"{len(losses)} of {len(losses)} nodes are defective" in capsys.readouterr().out


def test_a_summary_of_equal_values_is_exact():
    rule = MEAN | {"metrics": "b/deterministic_loss:1", "statistics": ["mean", "std"]}
    assert result("summary", "-d", raw(a=SAME, b=SAME, c=SAME), "-r", rules(a=rule)) == 0
    assert re.findall(r"\| ([\d.e-]+) \|$", written().read_text(), re.M)[-2:] == ["0.1", "0.0"]


def test_a_whole_number_that_no_double_holds_is_a_warning():
    assert not read_raw(Path(raw(a=2**53, b=-(10**17)))).warnings
    assert str(2**53 + 1) in read_raw(Path(raw(a=2**53 + 1))).warnings[0]
