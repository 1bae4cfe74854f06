"""Imports the libraries once, then forks a kernel for each [folder, cwd] line on standard input
and answers with its pid. With those two as arguments, it is itself the kernel."""

import contextlib
import gc
import json
import os
import signal
import site
import sys
import traceback

from .app import run_kernel


def installed_packages() -> list[int]:
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    return [os.stat(folder).st_mtime_ns for folder in folders if os.path.isdir(folder)]


def become_kernel(folder: str, cwd: str, imports_are_stale: bool) -> None:
    os.setsid()
    with open(os.devnull, "r+b") as nothing:
        os.dup2(nothing.fileno(), 0)
        os.dup2(nothing.fileno(), 1)
    if imports_are_stale:
        os.execv(sys.executable, [sys.executable, "-m", "interpreter.kernel", folder, cwd])
    run_kernel(folder, cwd)


def spawn_kernels() -> None:
    imported = installed_packages()
    gc.freeze()  # A collection would touch, and so copy, every page that kernels share.
    kernels: set[int] = set()
    for line in sys.stdin:
        folder, cwd = json.loads(line)
        kernels = {pid for pid in kernels if os.waitpid(pid, os.WNOHANG)[0] == 0}
        if pid := os.fork():
            kernels.add(pid)
            print(pid, flush=True)
            continue
        try:
            become_kernel(folder, cwd, installed_packages() != imported)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    for pid in kernels:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)


if len(sys.argv) > 1:
    run_kernel(sys.argv[1], sys.argv[2])
else:
    spawn_kernels()
