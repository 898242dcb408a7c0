"""The verdict as text: for a terminal, and as `report.md`."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from seatrial.analysis.burn_in.tables import tables as burn_in_tables
from seatrial.analysis.confirmation import repeats
from seatrial.analysis.findings import readings_of
from seatrial.analysis.history import history
from seatrial.analysis.series import Series
from seatrial.analysis.verdict import Verdict, heading
from seatrial.core.config.hosts import fold
from seatrial.core.config.units import counted, format_beside, format_quantity
from seatrial.core.groups import grouped
from seatrial.core.plan import MARKDOWN
from seatrial.report.main_results import main_results
from seatrial.report.summary import Entry, Line, Summary, summarize

# What a terminal shows at most. The caveats are counted by kind.
_MOST_ENTRIES, _MOST_LINES, _MOST_WARNING_ENTRIES, _MOST_IDS = 40, 40, 5, 6
_MOST_REASONS, _MOST_CAVEATS, _MOST_NOTES, _MOST_OTHER_FLOORS = 20, 20, 5, 3
_OF_A_FLOOR = ("AU floor", "client")  # kinds of finding
_SCREEN_LINES = 24
# Control characters, those that reverse the direction of text, and halves of a character.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MARKUP = r"[\\`|<\[]|&(?=#?\w+;)|(?<![\w*])[*_](?=\S)|\*(?=\S.*\*)|~(?=.*~)"
_CODE_OR_MARKUP = re.compile(rf"((?<!`)`[^`]+`(?!`))|{_MARKUP}")


def printable(text: str) -> str:
    """One line, in which a user's text can neither move a terminal's cursor nor colour it."""
    return _UNPRINTABLE.sub("\ufffd", re.sub(r"[^\S ]+", " ", text))


def for_terminal(verdict: Verdict) -> str:
    return "\n".join(map(printable, _for_terminal(summarize(verdict))))


def _for_terminal(summary: Summary) -> list[str]:
    lines = [*_opening(summary)]
    gap = [""] if any(x.effect != "warns" or x.is_spared for x in summary.entries) else []
    commands = [f"{purpose}: {command}" for purpose, command in summary.commands.items()]
    for block in filter(None, [*_first_entries(summary), commands]):
        lines += [*gap, *block]
    if gap and len(lines) >= _SCREEN_LINES:  # The first line has scrolled away.
        lines += [*gap, lines[0]]
    return [*lines, f"Next step: {summary.next_step}"]


def _opening(summary: Summary) -> Iterator[str]:
    yield f"Verdict: {summary.decision}. {summary.headline}"
    yield f"  {summary.explanation}"
    yield f"  {summary.tally}"
    yield from _cut(summary.reasons, _MOST_REASONS, "more reason")
    for kind, own in grouped(summary.caveats, lambda x: x.kind).items():
        most = _MOST_NOTES if kind == "note" else _MOST_CAVEATS
        yield from _cut([str(caveat) for caveat in own], most, f"more {kind}")
    if summary.is_smoke and summary.missed_floors:
        yield from _floors(summary)


def _floors(summary: Summary) -> Iterator[str]:
    """The worst in full, and all the others in one line."""
    worst, *others = summary.missed_floors
    first, *rest = worst.lines
    yield f"  Missed floor: {first}"
    yield from (f"    {line}" for line in rest)
    if others:
        listed = " ".join(x.in_short for x in others[:_MOST_OTHER_FLOORS])
        more = counted(len(others), "more missed floor")
        yield f"  {more}, explained in {MARKDOWN}: {listed}"


def _cut(texts: Sequence[str], most: int, rest: str) -> Iterator[str]:
    yield from (f"  {text}" for text in texts[:most])
    if more := len(texts[most:]):
        yield f"  Not shown here: {counted(more, rest)}. See {MARKDOWN}."


def _first_entries(summary: Summary) -> Iterator[list[str]]:
    """Each entry that is shown names all its nodes, even if their lines do not fit."""
    bad = {node for node, state in summary.nodes.items() if state == "bad"}

    def is_minor(entry: Entry) -> bool:
        return entry.effect == "warns" and not entry.is_spared and bad.isdisjoint(entry.nodes)

    entries = sorted(summary.entries, key=is_minor)
    grave = sum(not is_minor(entry) for entry in entries)
    shown = entries[: min(grave + _MOST_WARNING_ENTRIES, _MOST_ENTRIES)]
    spare = _MOST_LINES - len(shown)
    for entry in shown:
        most = 1 + (min(spare, 2) if is_minor(entry) else spare)
        spare -= len(entry.lines[1:most])
        lines = [f"  {_line(line, summary, MARKDOWN)}" for line in entry.lines[:most]]
        lines[1:1] = _beyond(entry.lines[0], summary)
        if more := len(entry.lines[most:]):
            left_out = counted(more, "more line")
            lines.append(f"  Not shown here: {left_out} of this cause. See {MARKDOWN}.")
        yield [_heading(entry), *lines, f"  Remedy: {entry.remedy}"]
    if rest := entries[len(shown) :]:
        nodes = fold({node for entry in rest for node in entry.nodes})
        causes = counted(len(rest), "more cause")
        yield [f"Not shown here: {causes}{nodes and f', on {nodes}'}. See {MARKDOWN}."]


def _beyond(line: Line, summary: Summary) -> list[str]:
    """For the finding of a missed floor: where the time went."""
    finding = line.findings[0]
    own = (x for x in summary.missed_floors if x.case == finding.source)
    texts = (x.beyond_its_finding for x in own if finding.kind in _OF_A_FLOOR)
    return [f"    {text}" for text in texts if text]


def _heading(entry: Entry) -> str:
    where = f"{entry.where} (no single node is blamed)" if entry.is_shared else entry.where
    # Without a figure, its cause is the very text of its lines.
    cause = entry.cause if entry.how_far else heading(entry.lines[0].findings[0])
    return f"{entry.consequence}: {where}. {cause}."


def _line(line: Line, summary: Summary, rest_is: str) -> str:
    ids = [finding.id for finding in line.findings]
    listed = f"{'ids' if ids[1:] else 'id'} {', '.join(ids[:_MOST_IDS])}"
    if more := len(ids[_MOST_IDS:]):
        listed += f" and {more:,} more in {rest_is}"
    starts_with_it = line.text.removeprefix("node ").startswith(f"{line.node} ")
    is_said = starts_with_it and line.findings[0].names_its_node
    node = f"{line.node}: " if line.node and not is_said else ""
    return f"{node}{line.text.rstrip('.')}. ({summary.shown(line.findings[0].source)}, {listed})"


def in_full(summary: Summary) -> Iterator[str]:
    """All that the summary says, with every finding, as plain lines."""
    yield from (summary.headline, summary.explanation, summary.tally, *summary.reasons)
    yield from map(str, summary.caveats)
    for entry in summary.entries:
        yield _heading(entry)
        for x in entry.findings:
            yield f"  {x.sentence}. ({summary.shown(x.source)}, id {x.id})"
        yield f"  Remedy: {entry.remedy}"
    yield from (f"Missed floor: {' '.join(x.lines)}" for x in summary.missed_floors)
    yield from (f"{purpose}: {command}" for purpose, command in summary.commands.items())
    yield f"Next step: {summary.next_step}"


def escaped(text: object) -> str:
    """A user's text must not become markup, a link or another cell."""
    return re.sub(_MARKUP, r"\\\g<0>", " ".join(str(text).split()))


def _prose(text: object, *, in_a_cell: bool = False) -> str:
    """As `escaped`, but `code` stays code. Markdown takes nothing in it for markup."""

    def kept(match: re.Match[str]) -> str:
        if not (code := match[1]):
            return f"\\{match[0]}"
        return code.replace("|", "\\|") if in_a_cell else code

    line = _CODE_OR_MARKUP.sub(kept, printable(" ".join(str(text).split())))
    # At the start of a list's item, these would begin a heading, a quotation or another list.
    return line if in_a_cell else re.sub(r"^(?:[#>+-]|\d+(?=[.)] ))", _defused, line)


def _defused(start: re.Match[str]) -> str:
    return f"{start[0]}\\" if start[0].isdigit() else f"\\{start[0]}"


def markdown_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    shown: Callable[[object], str] = escaped,
) -> list[str]:
    lines = [headings, ["---"] * len(headings), *rows]
    return [f"| {' | '.join(map(shown, line))} |" for line in lines]


def markdown(verdict: Verdict, shown: Sequence[Series]) -> str:
    plan, summary = verdict.results.plan, summarize(verdict)
    smoke = " (smoke)" if plan.scale == "smoke" else ""
    blocks = [
        [f"# {escaped(printable(plan.campaign))}: {summary.decision}{smoke}"],
        [f"**{_prose(summary.headline)}**"],
        [_prose(f"{summary.explanation} {summary.tally}")],
        [f"- {_prose(x)}" for x in (*summary.reasons, *summary.caveats)],
        [f"Next step: {_prose(summary.next_step)}"],
    ]
    for purpose, command in summary.commands.items():
        blocks += [[f"{purpose}:"], [f"    {printable(command)}"]]
    if summary.entries:
        blocks.append(["## Causes and remedies"])
    for entry in summary.entries:
        blocks.append([f"**{_prose(_heading(entry))}** Remedy: {_prose(entry.remedy)}"])
        lines = (_line(line, summary, "the table of findings") for line in entry.lines)
        blocks.append([f"- {_prose(line)}" for line in lines])
    if summary.missed_floors:
        blocks.append(["## Missed AU floors"])
        blocks.append([f"- {_prose(' '.join(x.lines))}" for x in summary.missed_floors])
    for title, headings, rows in _tables(verdict, summary, shown):
        if rows:
            table = markdown_table(headings, rows, partial(_prose, in_a_cell=True))
            blocks += [[f"## {title}"], table]
    blocks.append(["The evidence is in `report.html`. These are not official MLPerf results."])
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _tables(
    verdict: Verdict, summary: Summary, shown: Sequence[Series]
) -> Iterator[tuple[str, list[str], Sequence[Sequence[object]]]]:
    main = [(x.label, x.value, x.detail) for x in main_results(verdict.results, verdict.findings)]
    yield "Main results", ["What", "Result", "Detail"], main
    judged = [(x.criterion, x.status, x.checked, x.worst) for x in verdict.judgements]
    yield "Criteria", ["Criterion", "Status", "Measurements", "Worst"], judged
    gaps = [(summary.shown(x.family), x.nodes, x.status, x.cause) for x in verdict.gaps]
    yield "Not tested", ["Cases", "Nodes", "Status", "Cause"], gaps
    found = [
        (line.node or "shared", x.kind, x.text, x.remedy, summary.shown(x.source), x.id)
        for entry in summary.entries
        for line in entry.lines
        for x in line.findings
    ]
    yield "Findings", ["Node", "Kind", "Evidence", "Remedy", "Case", "Id"], found
    waived = [(x.node or "shared", x.text, by.signature) for x, by in verdict.waived]
    yield "Waived", ["Node", "Finding", "Waiver"], waived
    limits = {x.evidence: x.expected for x in reversed(verdict.findings) if x.kind == "criterion"}
    again = [
        (
            summary.shown(x.case),
            f"{x.part} {x.name}",
            readings_of(x, limits.get(x)),
            "healthy" if is_cleared else "not cleared",
        )
        for x, is_cleared in repeats(verdict)
    ]
    yield "Measured again", ["Case", "Metric", "Readings", "Outcome"], again
    repairs = [
        (x.node, x.before, e.decision.reason, x.after) for e in history(verdict) for x in e.changes
    ]
    yield "Repairs", ["Node", "Before", "What was done", "After"], repairs
    yield from burn_in_tables(verdict.results.burn_in)
    rows = [
        (
            *(x.family_label, x.name, x.conditions.get("device", "")),
            *(_beside_its_limits(verdict, x, value) for value in (x.median, x.worst[1])),
            x.worst[0].label,
        )
        for x in shown
    ]
    yield "Measurements", ["Cases", "Metric", "Device", "Median", "Worst", "Where"], rows


def _beside_its_limits(verdict: Verdict, series: Series, value: float) -> str:
    """A value that misses a limit must not be rounded to that limit."""
    missed = (x.missed_limits[series][1] for x in verdict.judgements if series in x.missed_limits)
    nearest = [float(limits[abs(limits - value).argmin()]) for limits in missed]
    if not nearest:
        return format_quantity(value, series.unit)
    return format_beside(value, min(nearest, key=lambda x: abs(x - value)), series.unit)[0]
