"""A plugin's criteria are checked only if it declares its metrics."""

import pytest

from seatrial.campaign import criteria
from seatrial.campaign.settings import parse_campaign
from seatrial.plugin import Metric, Placement, Scope, SeatrialError, single_benchmark


def check(monkeypatch, metric, **declared):
    suite = single_benchmark("ring", "site_ring", description="A ring.", **declared)
    monkeypatch.setattr(criteria, "suite_named", {"ring": suite}.get)
    accept = [{"metric": metric, "at_least": "1 GB/s"}]
    campaign = parse_campaign({"node": {"benchmarks": "mem-bw"}, "accept": accept})
    criteria.check_criteria(campaign, suite.plan(Placement(), Scope("full", ("a",))))


def test_a_plugin_that_declares_nothing_may_give_any_metric(monkeypatch):
    check(monkeypatch, "anything")


def test_a_plugins_declared_metrics_catch_a_slip(monkeypatch):
    metrics = [Metric("Bandwidth", "B/s", "higher")]
    check(monkeypatch, "bandwidth", metrics=metrics)
    with pytest.raises(SeatrialError, match="the nearest is 'Bandwidth'"):
        check(monkeypatch, "bandwith", metrics=metrics)
