"""`seatrial result`: the command line of SuperBench's `sb result`."""

import argparse
import itertools
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from seatrial.analysis.campaign import load_results
from seatrial.analysis.superbench.diagnosis import Flag, diagnose
from seatrial.analysis.superbench.raw import Raw, read_raw
from seatrial.analysis.superbench.rules import DiagnosisRule, SummaryRule, idle_patterns, read_rules
from seatrial.analysis.superbench.summary import generate_baseline, summarize
from seatrial.analysis.verdict import judge
from seatrial.core.config.hosts import fold, parse_hosts
from seatrial.core.config.user_files import read_baseline
from seatrial.core.errors import SeatrialError
from seatrial.core.files import replacing
from seatrial.core.groups import grouped
from seatrial.core.result import now
from seatrial.report import superbench

_SUFFIXES = {"excel": "xlsx"}
_MOST_WARNINGS = 200


def main(words: list[str]) -> int:
    arguments = _parser().parse_args(words)
    raw = read_raw(arguments.data_file)
    _warn(raw.warnings)
    return int(arguments.run(arguments, raw) or 0)


def _diagnosis(arguments: argparse.Namespace, raw: Raw) -> int:
    try:
        raw = raw.with_nodes(parse_hosts(arguments.nodes))
    except ValueError as error:
        raise SeatrialError(f"--nodes: {error}.") from None
    rules = read_rules(arguments.rule_file, DiagnosisRule)
    baselines = read_baseline(arguments.baseline_file) if arguments.baseline_file else {}
    _warn(idle_patterns(rules, raw))
    found = diagnose(raw, rules, baselines)
    _warn(found.warnings[:_MOST_WARNINGS])
    form, digits = arguments.output_file_format, arguments.decimal_place_value
    content = superbench.diagnosis_file(found, form, every=arguments.output_all, digits=digits)
    _write(arguments, f"diagnosis_summary.{_SUFFIXES.get(form, form)}", content)
    bad = [node for node, x in zip(raw.nodes, found.records, strict=True) if x.is_defective]
    names = f": {_listed(bad)}" if bad else ""
    print(f"{len(bad):,} of {len(raw.nodes):,} nodes are defective{names}")
    return int(bool(bad))


def _listed(nodes: list[str]) -> str:
    """A file of results may call a node anything."""
    try:
        return fold(nodes) if list(parse_hosts(",".join(nodes))) == nodes else ", ".join(nodes)
    except ValueError:
        return ", ".join(nodes)


def _summary(arguments: argparse.Namespace, raw: Raw) -> None:
    rules, form = read_rules(arguments.rule_file, SummaryRule), arguments.output_file_format
    _warn(idle_patterns(rules, raw))
    summary = summarize(raw, rules.values())
    content = superbench.summary_file(raw, summary, form, arguments.decimal_place_value)
    _write(arguments, f"results-summary.{_SUFFIXES.get(form, form)}", content)


def _baseline(arguments: argparse.Namespace, raw: Raw) -> None:
    rules = read_rules(arguments.summary_rule_file, SummaryRule)
    checks = read_rules(path, DiagnosisRule) if (path := arguments.diagnosis_rule_file) else None
    earlier = read_baseline(arguments.baseline_file) if arguments.baseline_file else {}
    _warn(idle_patterns(rules, raw) + idle_patterns(checks or {}, raw))
    suspects: Collection[str] = ()
    if arguments.data_file.is_dir():
        suspects = judge(load_results(arguments.data_file)).suspects
    elif not checks:
        _warn(["Every node counts, healthy or not. Give -dr, or a campaign's folder for -d."])
    found = generate_baseline(raw, rules.values(), checks, earlier, suspects)
    _warn(found.warnings)
    for line in _left_out(found.flags):
        print(line)
    content = superbench.baseline_file(found, earlier, arguments.decimal_place_value)
    _write(arguments, "baseline.json", content)


def _left_out(flags: list[Flag]) -> Iterator[str]:
    wholly = {flag.node for flag in flags if not flag.benchmark}
    shown = [x for x in flags if not x.benchmark or x.node not in wholly]
    for (benchmark, cause), own in sorted(grouped(shown, lambda x: (x.benchmark, x.cause)).items()):
        nodes = _listed(list(dict.fromkeys(flag.node for flag in own)))
        what = f"{nodes} out of {benchmark}" if benchmark else f"out {nodes}"
        yield f"Left {what}: {cause}"


def _export(arguments: argparse.Namespace, raw: Raw) -> None:
    _write(arguments, "results-summary.jsonl", superbench.raw_file(raw))


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)


def _write(arguments: argparse.Namespace, name: str, content: bytes) -> None:
    """A file that is there already may be SuperBench's, or an input, and so is kept."""
    path = (arguments.output_dir or Path("outputs", f"{now():%Y-%m-%d_%H-%M-%S}")) / name
    if path.is_file() and path.read_bytes() != content:
        names = (path.with_name(f"{name}.~{number}~") for number in itertools.count(1))
        path.rename(kept := next(x for x in names if not x.exists()))
        print(f"The earlier {name} is now {kept}", file=sys.stderr)
    with replacing(path) as file:
        file.write(content)
    print(f"Wrote {path}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("seatrial result", description="SuperBench's result analysis.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    jobs = {
        "diagnosis": (_diagnosis, "name the nodes that break rules; exit 1 if any does"),
        "summary": (_summary, "statistics over the nodes"),
        "generate-baseline": (_baseline, "the means of the nodes that no rule or verdict flags"),
        "export": (_export, "a campaign's node results as SuperBench's raw results"),
    }
    for name, (run, about) in jobs.items():
        command = commands.add_parser(name, help=about, description=about)
        command.set_defaults(run=run)
        add = command.add_argument
        add(
            "-d", "--data-file", type=Path, required=True, help="raw results, or results/<campaign>"
        )
        add("--output-dir", type=Path, help="default: outputs/<date and time>")
        if name != "export":
            add("--decimal-place-value", type=int, choices=range(18), default=2, metavar="N")
        if name in ("diagnosis", "summary"):
            forms = ["md", "html", "excel"] if name == "summary" else _DIAGNOSIS_FORMS
            add("-r", "--rule-file", type=Path, required=True)
            add("--output-file-format", type=str.lower, choices=forms, default=forms[0])
        if name in ("diagnosis", "generate-baseline"):
            add("-b", "--baseline-file", type=Path)
        if name == "diagnosis":
            add("--output-all", action="store_true", help="every node, with its raw values")
            add("--nodes", default="", help="those expected, as in gpu[01-64]; an absent one fails")
        if name == "generate-baseline":
            add("-sr", "--summary-rule-file", type=Path, required=True)
            add("-dr", "--diagnosis-rule-file", type=Path, help="leave out nodes that break these")
    return parser


_DIAGNOSIS_FORMS = ["excel", "json", "jsonl", "md", "html"]
