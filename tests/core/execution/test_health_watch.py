"""The process that watches a GPU case. Whole campaigns are in tests/workflow/test_health.py."""

import os
import signal
import time

from seatrial.campaign.settings import parse_campaign
from seatrial.campaign.site import Site
from seatrial.core.check.options import Options
from seatrial.core.execution import health_watch
from seatrial.core.execution.handover import Handover
from seatrial.core.plan import LAUNCH
from tests.rigs.site import NODE


def test_a_worker_that_the_case_has_forked_does_not_hold_up_the_check(tmp_path, monkeypatch):
    launch = Site(parse_campaign({"node": {"benchmarks": "system-info"}}), on_slurm=False).launch(
        (NODE,), 60, gpus=True
    )
    launch = launch.model_copy(update={"health": Options({"hang": 5})})
    (tmp_path / LAUNCH).write_text(launch.text())
    monkeypatch.setattr(health_watch, "_START_S", 5)
    with health_watch.watching(handover := Handover(tmp_path), launch):
        if not (worker := os.fork()):  # Like a data loader's, it has all our descriptors.
            time.sleep(60)
            os._exit(0)
    os.kill(worker, signal.SIGKILL)
    os.waitpid(worker, 0)
    assert handover.health() == ()
