"""What a server's processes look like from the host."""

import contextlib
import os
import time
from pathlib import Path

from harness import wait_until


def status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def children(parent, word=""):
    """Those whose command line contains `word`."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (
                status(folder.name)["PPid"] == str(parent)
                and word in (folder / "cmdline").read_text()
            ):
                found.append(int(folder.name))
    return found


def role(server, name):
    return wait_until(lambda: children(server.process.pid, f"--role\0{name}"), name)[0]


def vmms(server):
    """The node's other children are roles of the binary, with no path in their arguments."""
    return children(role(server, "node"), "/")


def is_gone(pid):
    try:
        return status(pid)["State"].startswith("Z")
    except OSError:
        return True


def memory_mib(pid):
    return int(status(pid)["RssAnon"].split()[0]) / 1024


def descriptors(pid):
    """Without the eventfds of worker threads, whose number has a limit and which are kept."""
    targets = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            targets.append(os.readlink(link).split(":[")[0])
    return sorted(target for target in targets if target != "anon_inode")


def cgroups():
    return {path for path in Path("/sys/fs/cgroup").rglob("airlock-*") if path.is_dir()}


def cgroups_of(pid):
    names = {line.rpartition("/")[2] for line in Path(f"/proc/{pid}/cgroup").read_text().split()}
    return {path for path in cgroups() if path.name in names}


def steady(measure):
    """The value once two readings agree, since connections close a moment after their replies."""
    previous = measure()
    while True:
        time.sleep(0.2)
        if (current := measure()) == previous:
            return current
        previous = current
