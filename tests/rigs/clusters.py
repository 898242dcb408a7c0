"""Throwaway clusters in private namespaces, which a site's commands are run inside."""

import os
import stat
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.rigs import needs
from tests.rigs.mounts import NOBODY
from tests.rigs.site import CHECKOUT, Site
from tests.rigs.waiting import have_ended, until

SSH = {"ssh_user": "tester", "ssh_flags": "-F /run/sandbox/ssh_config"}


def slurm(site, *, nodes=4, accounting=False, suffix="", settings=(), machines=()):
    """The first nodes are `machines`, from tests.rigs.machines."""
    programs, options = ["slurmctld", "slurmd", "munged"], ["-n", str(nodes), "-s", suffix]
    options += [word for setting in settings for word in ("-o", setting)]
    if accounting:
        programs += ["slurmdbd", "mariadbd"]
        options += ["-a"]
    site.snakemake_flags = ["--seconds-between-status-checks=1"]
    return _inside(site, programs, "slurm-sandbox", *_scripts(site, machines), *options)


def ssh(site, hosts=2, machines=()):
    return _inside(site, ["sshd", "ssh"], "ssh-sandbox", *_scripts(site, machines), str(hosts))


def _scripts(site, machines):
    if not machines:
        return []
    (folder := site.folder / "node-scripts").mkdir(exist_ok=True)
    for number, machine in enumerate(machines, 1):
        (folder / str(number)).write_text(machine.script)
    return ["-m", str(folder)]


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
        site.sandbox = psutil.Process(sandbox.pid)
        processes = site.sandbox.children(recursive=True)
        shell = next(process for process in processes if process.name() in ("cat", "sh"))
        site.prefix = ["nsenter", "--all", f"--target={shell.pid}", f"--wdns={site.folder}"]
        site.environment["OMP_WAIT_POLICY"] = "passive"  # All of its nodes share our cores.
        yield site


def beside(site, folder):
    """Another working folder in the cluster that `site` is in, so that tests can share one."""
    other = Site(folder)
    other.prefix = [*site.prefix[:-1], f"--wdns={folder}"]
    other.environment = site.environment | {"HOME": str(folder)}
    other.sandbox, other.profile = site.sandbox, site.profile
    other.snakemake_flags = site.snakemake_flags
    return other


def reset_slurm(site):
    """Leave the queue empty and every node idle, for the next test."""
    site.run("scancel", "--me")
    for node in site.run("sinfo", "-hN", "-p", "sandbox", "-t", "down,drain", "-o", "%N").split():
        site.run("scontrol", "update", f"nodename={node}", "state=resume")
    until(lambda: not site.run("squeue", "--noheader") and is_idle(site))


def is_idle(site):
    """An idle node that is reserved shows as "resv"."""
    return set(site.run("sinfo", "-h", "-o", "%t").split()) <= {"idle", "resv"}


def controller(site):
    family = site.sandbox.children(recursive=True)
    return next(x for x in family if _name(x) == "slurmctld" and _name(x.parent()) != "slurmctld")


def _name(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE and process.name()


def restart_controller(site, *flags, meanwhile=lambda: None):
    """With -c it forgets all jobs."""
    (old := controller(site)).terminate()
    until(lambda: have_ended([old]))
    meanwhile()
    start = 'HOME=/ setsid --fork /usr/sbin/slurmctld -D "$@" &>>/run/sandbox/log/slurmctld.log'
    site.run("bash", "-c", start, "bash", *flags)
    site.run("sh", "-c", "until squeue; do sleep 0.1; done")


def preempt(site, nodes):
    """Returns once the urgent job has come and gone."""
    site.run("srun", "--partition=urgent", "--exclusive", f"--nodelist={nodes}", "true")


def as_nobody(site):
    """Run the site's commands, and so its jobs, as a user who owns only its folder."""
    # Inside the cluster, a folder that only root may enter gives way to one with all its entries.
    script = """
        mkdir -p /run/closed && mount --rbind "$1" /run/closed && mount -t tmpfs tmpfs "$1"
        for entry in /run/closed/* /run/closed/.[!.]*; do
            if [ -d "$entry" ]; then
                mkdir "$1/${entry##*/}" && mount --rbind "$entry" "$1/${entry##*/}"
            fi
        done
        umount --lazy /run/closed
    """
    needed = (site.folder, CHECKOUT, Path(sys.executable).resolve(), Path(psutil.__file__))
    closed = {x for path in needed for x in path.parents if not x.stat().st_mode & stat.S_IXOTH}
    nodes = site.run("pgrep", "--exact", "slurmd").split()  # Each has mounts of its own.
    for enter in [[], *(["nsenter", "--mount", f"--target={pid}"] for pid in nodes)]:
        for folder in sorted(closed):
            site.run(*enter, "sh", "-ec", script, "sh", folder)
    subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", site.folder], check=True)
    user = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    site.prefix = [*site.prefix, needs.program("setpriv"), *user]


def driver_of(process):
    """nsenter stands between, and passes no signal on."""
    (driver,) = psutil.Process(process.pid).children()
    return driver
