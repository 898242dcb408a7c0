"""Two hosts and a head whose working folder is on MooseFS, each through a client of its own."""

import shlex
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.rigs import clusters, needs
from tests.rigs.site import Site

_PROGRAMS = ["sshd", "ssh", "mfsmaster", "mfschunkserver", "mfsmount"]
_SSH = ["ssh", *clusters.SSH["ssh_flags"].split(), "-l", clusters.SSH["ssh_user"]]

# So that no name is forgotten while a test waits for a busy machine.
LONG_MEMORY = ",".join(f"mfs{x}cacheto=3600" for x in ("attr", "entry", "direntry", "negentry"))


@dataclass(frozen=True)
class Shared:
    site: Site  # Its commands run on the head. Its paths are those of the head's client.
    folder: Path  # the working folder, as the head and both hosts name it
    clients: dict[str, Path]  # where every host and the head see each one's client

    def on(self, host, *command):
        """The words that run a command on host1 or host2, in the working folder."""
        line = shlex.join(map(str, command))
        return [*_SSH, host, f"cd {shlex.quote(str(self.folder))} && {line}"]


@contextmanager
def over_ssh(parent, options=""):
    """`options` are further mount options, such as mfsnobsdlocks."""
    needs.fuse()
    (folder := parent / "work").mkdir()
    clients = {x: parent / name for x, name in {"head": "a", "host1": "b", "host2": "c"}.items()}
    site, inner = Site(folder), [Path(__file__).with_name("ssh-sandbox"), "2"]
    with clusters._inside(site, _PROGRAMS, "moosefs-sandbox", parent, options, *inner):
        site.run("mount", "--bind", clients["head"], folder)
        for host in ("host1", "host2"):
            site.run(*_SSH, host, shlex.join(["mount", "--bind", str(clients[host]), str(folder)]))
        # Outside the namespaces, the mount shows only under the root of a process inside them.
        inside = site.sandbox.children(recursive=True)
        shell = next(process for process in inside if process.name() == "cat")
        seen = Site(Path(f"/proc/{shell.pid}/root", *folder.parts[1:]))
        seen.prefix, seen.sandbox = site.prefix, site.sandbox
        seen.environment = site.environment | {"HOME": str(parent)}
        yield Shared(seen, folder, clients)
