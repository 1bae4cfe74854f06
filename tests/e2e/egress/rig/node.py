"""Control with tests/egress_node as its node, and ways to look at gateway processes."""

import contextlib
import os
import re
from pathlib import Path

from harness import AIRLOCK, Server

NODE = Path(os.environ.get("AIRLOCK_EGRESS_NODE_BIN", AIRLOCK.parent / "airlock-egress-node"))


class EgressServer(Server):
    def _spawn(self, program, *arguments):
        if program == AIRLOCK:
            super()._spawn(NODE)
            super()._spawn(AIRLOCK, "serve", "--role", "control", "--listen", "127.0.0.1:0")

    @property
    def ca_path(self):
        return self.data_dir / "egress-node/ca.pem"


def gateway_pids(folder):
    """The gateways whose name maps lie under `folder`."""
    found = []
    for descriptor in Path("/proc").glob("[0-9]*/fd/6"):
        with contextlib.suppress(OSError):
            target = descriptor.readlink()
            if target.name == "names" and target.is_relative_to(folder):
                found.append(int(descriptor.parts[2]))
    return found


def private_mib(pid):
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.search(r"Private_Dirty: +(\d+)", rollup)[1]) / 1024
