import base64
import re

import numpy as np
import pytest

from seatrial.core.burn_in import Errors
from seatrial.report.write import write_report
from seatrial.suites.burn_in import report
from tests.rigs.burn_ins import HOUR, START, MadeUp, at
from tests.rigs.fleets import verdict_of


def test_the_plot_draws_the_odd_gpu_and_breaks_where_no_load_ran(tmp_path):
    made = MadeUp(tmp_path, 12, scatter=0.001)
    made.scale("products", 0.5, ["n7"], "gpu1", begin_s=4 * HOUR)
    made.run(1, pause_s=2 * HOUR)
    for hour, count in ((3, 2), (4, 30), (5, 400)):
        times = {"first": at((hour + 0.25) * HOUR), "last": at((hour + 0.5) * HOUR)}
        errors = Errors(node="n7", part="gpu1", counter="CRC errors", count=count, **times)
        made.run(pause_s=0, errors=[errors])
    verdict = verdict_of(made.planned())
    burn_in = verdict.results.burn_in
    (kind,) = report.kinds(burn_in)
    figure = report.over_time.__wrapped__([], burn_in, kind, report.odd_nodes(verdict, kind))
    median, odd = figure.axes[0].lines
    hours, rates = (odd.get_xdata() * 24 - START.timestamp() / HOUR).round(3), odd.get_ydata()
    assert hours[np.isnan(rates)].tolist() == [3]
    assert not ((hours > 1) & (hours < 3)).any()
    assert rates[hours > 4] == pytest.approx(300, rel=0.03)
    assert median.get_ydata()[hours > 4] == pytest.approx(600, rel=0.03)
    assert figure.legends[0].get_texts()[-1].get_text() == "n7 gpu1"
    assert [axes.get_ylabel() for axes in figure.axes[-3:]] == ["°C", "W", "errors"]
    (errors,) = figure.axes[-1].lines
    hours = errors.get_xdata() * 24 - START.timestamp() / HOUR
    assert np.interp([3, 4, 5, 6], hours, errors.get_ydata()).tolist() == [0, 2, 32, 432]


@pytest.mark.full
def test_every_form_gives_the_hours_and_the_shares_and_labels_a_smoke_run_on_cpus(tmp_path):
    made = MadeUp(tmp_path, asked_s=8, gpus=0, points=8, scatter=0)
    made.deaths["n4"] = 6
    write_report(verdict_of(made.run(2, 4, pause_s=0, scale="smoke").planned()))
    page, markdown = ((tmp_path / f"report.{x}").read_text() for x in ("html", "md"))
    notes = "Lost at 2026-03-02 00:00:06 UTC. The patterns covered 89% of the memory."
    assert f"| n4 | 6 s | 8 s | short | {notes} |" in markdown
    assert "| memory traffic | CPU: made-up CPU | 3 TB/s | 900 GB/s | 30.0% |" in markdown
    assert re.search(r">n4</a></td><td[^>]*>6 s</td><td[^>]*>8 s</td><td[^>]*>short<", page)
    assert ">30.0%</td>" in page
    assert "their loads ran on the CPU" in page
    (plot,) = re.findall(r'base64,([^"]*)" alt="The rates', page)
    assert all(x in base64.b64decode(plot).decode() for x in ("smoke scale", "CPU: made-up CPU"))
    assert "2 s short of the 8 s asked" in (tmp_path / "junit.xml").read_text()
    assert ",n1,cpu,products_share," in (tmp_path / "measurements.csv").read_text()


@pytest.mark.full
def test_a_report_before_the_first_segment_has_the_hours_and_no_plot(tmp_path):
    made = MadeUp(tmp_path, asked_s=HOUR)
    made.plan_segment()
    write_report(verdict_of(made.planned({"metric": "products_share", "at_least": "70%"})))
    assert "| 0 s | 1 h | in progress |" in (tmp_path / "report.md").read_text()
    assert "<img" not in (tmp_path / "report.html").read_text()
