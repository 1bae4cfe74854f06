"""Starts servers, and talks to them as users do."""

from .api import Api, Event, Reply, Result, Sandbox, read_events
from .cli import AIRLOCK, ROOT, Cli
from .server import STANDIN, Server
from .waiting import wait_until

__all__ = [
    "AIRLOCK",
    "ROOT",
    "STANDIN",
    "Api",
    "Cli",
    "Event",
    "Reply",
    "Result",
    "Sandbox",
    "Server",
    "read_events",
    "wait_until",
]
