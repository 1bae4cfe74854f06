"""What the gateway's tests stand on: a small internet, a node without VMs, and guests for it."""

from .guest import GATEWAY, Guest, ask, policy, read_reply, read_to_end
from .http2 import Http2
from .internet import FORBIDDEN_ADDRESS, GRANTED_RANGE, SERVER_ADDRESS, Internet
from .node import EgressServer, gateway_pids, private_mib
from .secret import Secret

__all__ = [
    "FORBIDDEN_ADDRESS",
    "GATEWAY",
    "GRANTED_RANGE",
    "SERVER_ADDRESS",
    "EgressServer",
    "Guest",
    "Http2",
    "Internet",
    "Secret",
    "ask",
    "gateway_pids",
    "policy",
    "private_mib",
    "read_reply",
    "read_to_end",
]
