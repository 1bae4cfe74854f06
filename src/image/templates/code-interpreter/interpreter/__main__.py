import argparse
import asyncio
import signal
from pathlib import Path

from .server import serve

parser = argparse.ArgumentParser(prog="interpreter")
parser.add_argument("--state", type=Path, required=True, help="a private folder for sockets")
parser.add_argument("--port", type=int, default=49999)
parser.add_argument("--cwd", default="/home/user", help="where contexts start")
parser.add_argument("--announce", action="store_true", help="print the port once ready")
arguments = parser.parse_args()

# A shell starts background jobs with these ignored, and every context would inherit that.
for number in (signal.SIGINT, signal.SIGQUIT):
    signal.signal(number, signal.SIG_DFL)
asyncio.run(serve(arguments.state, arguments.port, arguments.cwd, arguments.announce))
