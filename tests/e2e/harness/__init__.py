"""Starts servers, and talks to them as users do."""

from .api import Api, Event, Reply, Result, Sandbox, read_events
from .cli import AIRLOCK, ROOT, Cli
from .seed import seed_data_dir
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
    "seed_data_dir",
    "wait_until",
]
