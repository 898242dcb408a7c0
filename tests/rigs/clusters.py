"""Throwaway clusters in private namespaces, which a site's commands are run inside."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.rigs import needs

SSH = {"ssh_user": "tester", "ssh_flags": "-F /run/sandbox/ssh_config"}


def slurm(site, *, accounting=False):
    programs = ["slurmctld", "slurmd", "munged", *(["slurmdbd", "mariadbd"] * accounting)]
    return _inside(site, programs, "slurm-sandbox", *["-a"] * accounting)


def ssh(site, hosts=2):
    return _inside(site, ["sshd", "ssh"], "ssh-sandbox", str(hosts))


@contextmanager
def _inside(site, programs, script, *options):
    if os.geteuid():
        pytest.skip("a test cluster needs root")
    needs.unshare("--pid", "--fork", "--mount-proc", "--net", "--uts", "--ipc")
    for name in (*programs, "ip", "nsenter"):
        needs.program(name, f"/usr/sbin/{name}")
    # It lasts until its input closes, so it ends with the tests however they end.
    command = [Path(__file__).with_name(script), *options, "sh", "-c", "echo up; exec cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as sandbox:
        assert sandbox.stdout.readline() == "up\n"
        family = psutil.Process(sandbox.pid).children(recursive=True)
        member = next(process for process in family if process.name() in ("cat", "sh"))
        site.prefix = ["nsenter", "--all", f"--target={member.pid}", f"--wdns={site.folder}"]
        site.environment["OMP_WAIT_POLICY"] = "passive"  # All of its nodes share our cores.
        site.sandbox = psutil.Process(sandbox.pid)
        yield site


def driver_of(process):
    """nsenter stands between, and passes no signal on."""
    (driver,) = psutil.Process(process.pid).children()
    return driver
