"""Command prefixes that change what a command sees of the machine, and nothing for others."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rigs import needs

NOBODY = 65534


def mounted(*arguments):
    script = 'mount "$1" "$2" "$3" "$4" && shift 4 && exec "$@"'
    return [*needs.unshare("--mount"), "sh", "-c", script, "sh", *map(str, arguments)]


def small_disk(folder, options):
    return mounted("-ttmpfs", f"-o{options}", "tmpfs", folder)


def bound(source, target, options="rw"):
    return mounted("--bind", f"-o{options}", source, target)


def planted(folder, target, files):
    """These files and their texts, in place of a folder of /sys."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    return bound(folder, target)


def through_fuse(source, target, *options):
    needs.fuse()
    target.mkdir(exist_ok=True)
    script = Path(__file__).with_name("passthrough.py")
    command = [sys.executable, "-P", script, *options, source, target, "--"]
    return [*needs.unshare("--mount"), *map(str, command)]


def without_privilege():
    """Root too has to obey a file's mode."""
    if os.geteuid():
        return []
    return [needs.program("setpriv"), "--bounding-set=-dac_override,-dac_read_search,-fowner"]


def as_nobody(home):
    """Root becomes a user who owns only this folder, and may still read Python wherever it is."""
    if os.geteuid():
        return []
    prefix = [needs.program("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    prefix += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    prefix += ["--securebits=+no_setuid_fixup"]  # or access() would deny what open() allows
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("root may not become another user here")
    subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", home], check=True)
    return prefix
