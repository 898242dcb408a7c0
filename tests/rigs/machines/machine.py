"""A machine's planted files, and the way into the namespace in which they are the real ones."""

import os
import shlex
import subprocess
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.rigs import needs

# The planted tree becomes /sys, and reaches the rest of the real one through links into .real.
_MOUNT = """\
here={folder}
for path in /sys/class/net/*; do
    link=$here/sys/class/net/${{path##*/}}
    [ -L "$link" ] || ln -sT "/sys/.real${{path#/sys}}" "$link" 2>/dev/null || true
done
mount --rbind /sys "$here/sys/.real"
mount --rbind "$here/sys" /sys
for path in /dev/kmsg /proc/cmdline /proc/modules /proc/driver /proc/sys/kernel/numa_balancing; do
    [ ! -e $path ] || mount --bind "$here$path" $path
done
"""
_EXPORT = """\
export LD_LIBRARY_PATH="$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export LD_PRELOAD="$here/lib/memlock.so${LD_PRELOAD:+:$LD_PRELOAD}"
"""
# SLURM and sshd start programs with variables of their own, so the loader has to be told in /etc.
# The overlay hides what was mounted below /etc.
_INSTALL = """\
mkdir -p "$here/etc" "$here/.etc"
ls "$here"/lib/* >"$here/etc/ld.so.preload"
below=$(findmnt -rno TARGET | sed -n 's|^/etc/||p' | sort -u)
mount --rbind /etc "$here/.etc"
mount -t overlay -o "lowerdir=$here/etc:/etc" overlay /etc
for name in $below; do mount --rbind "$here/.etc/$name" "/etc/$name"; done
"""
_USER = 1000


@cache
def compiled(source, *flags):
    """A shared library, from a file of this folder."""
    with tempfile.TemporaryDirectory() as folder:
        command = [needs.program("gcc"), "-shared", "-fPIC", *flags, "-o", f"{folder}/built"]
        subprocess.run([*command, Path(__file__).with_name(source)], check=True)
        return Path(folder, "built").read_bytes()


@dataclass(frozen=True)
class Part:
    """A GPU, or an adapter's port."""

    name: str
    bus_id: str
    serial: str
    path: str  # of its PCI device, from the machine's folder
    slot: int = 0
    role: str = "gpu"  # or rail, storage, management or switch
    netdev: str = ""


class Machine:
    def __init__(self, kind, folder, driver):
        self.kind, self.folder, self.driver = kind, Path(folder), driver
        self.gpus, self.ports = [], []
        self.for_root = []  # files that are closed to other users
        self.originals = None  # of what has changed since it was built
        self.log_records = 0
        self.iommu_type = ""

    @property
    def rails(self):
        return [port for port in self.ports if port.role == "rail"]

    @property
    def prefix(self):
        """Runs a command as root on this machine."""
        script = self._mounts() + _EXPORT + 'exec "$@"'
        return [*needs.unshare("--mount"), "sh", "-ec", script, "sh"]

    @property
    def script(self):
        """Shell lines that turn the private mount namespace that they run in into this machine."""
        return self._mounts() + _INSTALL

    def _mounts(self):
        return _MOUNT.format(folder=shlex.quote(str(self.folder)))

    def as_user(self):
        """A prefix for an ordinary user. Until `repair`, root too sees only what that user does."""
        for name in self.for_root:
            if name.endswith("/config"):
                self.write(name, (self.folder / name).read_bytes()[:64])
            else:
                self._remember(name).chmod(0)
        return [*self.prefix, "unshare", f"--map-user={_USER}", f"--map-group={_USER}"]

    def plant(self, name):
        """Plant one of FAULTS, at any time. Gives the part that is then at fault, if it has one."""
        from tests.rigs.machines.faults import FAULTS

        return FAULTS[name].plant_on(self)

    def repair(self):
        """Undo all that was planted."""
        for path, original in reversed(self.originals.items()):
            if isinstance(original, str):
                path.symlink_to(original)
            elif original is None:
                path.unlink(missing_ok=True)
            elif isinstance(original, Path):
                original.rename(path)
            else:
                path.chmod(0o644)
                path.write_bytes(original)
        self.originals.clear()

    def _remember(self, name):
        path = self.folder / name
        if self.originals is not None and path not in self.originals:
            self.originals[path] = path.read_bytes() if path.exists() else None
        return path

    def read(self, name):
        return (self.folder / name).read_text().strip()

    def write(self, name, value):
        content = value if isinstance(value, bytes) else f"{value}\n".encode()
        path, flags = self._remember(name), os.O_WRONLY | os.O_CREAT
        try:
            file = os.open(path, flags, 0o644)
        except FileNotFoundError:
            path.parent.mkdir(parents=True)
            file = os.open(path, flags, 0o644)
        os.write(file, content)  # and only then cut, so that no reader finds it empty
        if self.originals is not None:
            os.ftruncate(file, len(content))
        os.close(file)

    def fill(self, folder, files):
        for name, value in files.items():
            self.write(f"{folder}/{name}", value)

    def append(self, name, *lines):
        (path := self._remember(name)).parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write("".join(f"{line}\n" for line in lines))

    def count(self, name, more):
        self.write(name, int(self.read(name)) + more)

    def link(self, name, target):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / target).mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.path.relpath(self.folder / target, path.parent))

    def remove(self, name):
        path = self.folder / name
        if path.is_symlink():
            self.originals[path] = str(path.readlink())
            path.unlink()
        else:
            self.originals[path] = path.rename(self.folder / f"removed-{len(self.originals)}")

    def log(self, text, *, device="", level=4, at_s=None):
        """Add a record to the kernel's log, in the format of /dev/kmsg."""
        at_us = int(1e6 * (time.monotonic() if at_s is None else at_s))
        self.log_records += 1
        details = [" SUBSYSTEM=pci", f" DEVICE=+pci:{device}"] if device else []
        self.append("dev/kmsg", f"{level},{self.log_records},{at_us},-;{text}", *details)
