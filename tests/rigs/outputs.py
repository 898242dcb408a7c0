"""Read what each of a campaign's outputs says, as a user's program would."""

import json
import re
from collections import Counter
from html.parser import HTMLParser
from typing import NamedTuple
from xml.etree import ElementTree

import pytest

_KINDS = {"Waived": "waiver", "Repair": "repair", "Warning": "warning", "Note": "note"}
_ID = "[0-9a-f]{8}"


class Said(NamedTuple):
    verdict: str
    findings: dict[str, str]  # by id: the text around it, which names its node
    caveats: list[tuple[str, str]]  # each one's kind and text, without backticks


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def samples(text):
    """Each sample of a Prometheus file: its name, its labels and its value."""
    found = []
    for line in (x for x in text.removesuffix("\n").split("\n") if not x.startswith("#")):
        name, inside, value = re.fullmatch(r"(\w+)\{(.*)\} (\S+)", line).groups()
        labels = {
            key: re.sub(r"\\(.)", lambda x: x[1].replace("n", "\n"), escaped)
            for key, escaped in re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', inside)
        }
        found.append((name, labels, float(value)))
    return found


def _caveats(text, start):
    found = re.findall(rf"(?m)^{start}({'|'.join(_KINDS)}): (.*)", text)
    return [(_KINDS[label], line.replace("`", "")) for label, line in found]


def _findings(text):
    lines = re.findall(rf"(?m)^(.*, ids? ({_ID}(?:, {_ID})*)\))$", text)
    return {x: line for line, ids in lines for x in ids.split(", ")}


def terminal(text):
    return Said(re.match(r"Verdict: (\w+)\.", text)[1], _findings(text), _caveats(text, "  "))


def markdown(text):
    text = re.sub(r"\\(.)", r"\1", text)
    findings = {x: row for row, x in re.findall(rf"(?m)^(\| .* \| ({_ID}) \|)$", text)}
    return Said(re.match(r"# .*: (\w+)", text)[1], findings, _caveats(text, "- "))


def junit(text):
    test = ElementTree.fromstring(text).find("testsuite[@name='verdict']/testcase")
    tags, said = {child.tag for child in test}, test.findtext("system-out")
    verdict = "reject" if "failure" in tags else "incomplete" if "error" in tags else "accept"
    # The heading of a cause that only warns starts like a caveat, but its findings follow it.
    without_causes = re.sub(r"(?m)^.*\n(  .*\n)+", "", said)
    return Said(verdict, _findings(said), _caveats(without_causes, ""))


def verdict_json(text):
    found = strict_json(text)
    findings = {x["id"]: " ".join(x["nodes"]) for x in found["findings"]}
    caveats = [(x["kind"], x["text"].replace("`", "")) for x in found["caveats"]]
    return Said(found["verdict"], findings, caveats)


def prometheus(text):
    """It only counts the caveats, so they have no texts."""
    verdicts, findings, caveats = [], {}, Counter()
    for name, labels, value in samples(text):
        if name == "seatrial_verdict" and value:
            verdicts.append(labels["verdict"])
        elif name == "seatrial_finding":
            findings[labels["id"]] = labels.get("node", "")
        elif name == "seatrial_caveats":
            caveats[labels["kind"], None] = int(value)
    return Said(" ".join(verdicts), findings, list(caveats.elements()))


class _Tree(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [ElementTree.Element("page")]

    def handle_starttag(self, tag, attributes):
        element = ElementTree.SubElement(self.open[-1], tag, {x: y or "" for x, y in attributes})
        if tag not in ("meta", "link", "br", "wbr", "img", "input", "col", "hr"):
            self.open.append(element)

    def handle_endtag(self, tag):
        if self.open[-1].tag == tag:
            self.open.pop()

    def handle_data(self, data):
        ElementTree.SubElement(self.open[-1], "text").text = data


def html(text):
    (tree := _Tree()).feed(text)
    page = tree.open[0]

    def text_of(element):
        return " ".join("".join(element.itertext()).split())

    findings = {
        link.get("href").removeprefix("#finding-"): text_of(row)
        for row in page.iterfind(".//table[@class='entries']/tbody/tr")
        for link in row.iter("a")
        if link.get("href").startswith("#finding-")
    }
    caveats = [
        (section.get("id").removesuffix("s"), text_of(item))
        for section in page.iterfind(".//*[@id='caveats']/section")
        for item in section.iter("li")
    ]
    verdict = re.match(r"Verdict: (\w+)", text_of(page.find(".//*[@id='verdict']")))[1]
    return Said(verdict, findings, caveats)


FILES = {
    "report.html": html,
    "report.md": markdown,
    "junit.xml": junit,
    "verdict.json": verdict_json,
    "metrics.prom": prometheus,
}
