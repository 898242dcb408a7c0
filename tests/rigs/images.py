"""An image made of empty folders, into which this machine's Python is bound."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.rigs import needs


def apptainer(site):
    """The `storage.container` setting for it."""
    if not shutil.which("apptainer"):
        pytest.skip("apptainer is not installed")
    needs.unshare("--user")
    image = site.folder / "image"
    for name in ("etc", "proc", "sys", "dev", "tmp", "var/tmp"):
        (image / name).mkdir(parents=True)
    for name in ("passwd", "group"):
        (image / "etc" / name).touch()
    (image / "etc/os-release").write_text('PRETTY_NAME="The image"\n')
    system = ["/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", sys.base_prefix, sys.prefix]
    binds = [f"--bind={path}" for path in dict.fromkeys(system) if Path(path).exists()]
    flags = shlex.join(["--userns", "--no-home", "--no-mount=tmp,cwd", *binds])
    return {"image": str(image), "python": sys.executable, "flags": flags}
