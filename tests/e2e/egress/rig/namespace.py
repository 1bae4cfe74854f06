"""Network namespaces and taps."""

import contextlib
import ctypes
import fcntl
import os
import struct
import subprocess

CLONE_NEWNET = 0x40000000
TUNSETIFF = 0x400454CA
TAP_FLAGS = 0x0002 | 0x1000 | 0x4000  # IFF_TAP, IFF_NO_PI, IFF_VNET_HDR
OWN = "/proc/thread-self/ns/net"
libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def _coming_back():
    home = os.open(OWN, os.O_RDONLY)
    try:
        yield
    finally:
        _check(libc.setns(home, CLONE_NEWNET))
        os.close(home)


def ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Namespace:
    """A new one, or the one at `path`."""

    def __init__(self, path=None):
        with _coming_back():
            if not path:
                _check(libc.unshare(CLONE_NEWNET))
            self.fd = os.open(path or OWN, os.O_RDONLY)
        self.path = f"/proc/{os.getpid()}/fd/{self.fd}"

    @contextlib.contextmanager
    def entered(self):
        """Sockets, threads and processes that this thread makes meanwhile stay inside."""
        with _coming_back():
            _check(libc.setns(self.fd, CLONE_NEWNET))
            yield

    def open_tap(self, name):
        with self.entered():
            tap = os.open("/dev/net/tun", os.O_RDWR)
            fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), TAP_FLAGS))
        return tap

    def close(self):
        os.close(self.fd)
