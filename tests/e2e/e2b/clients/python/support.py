import time
from importlib.metadata import version

import pytest

IS_OLD = version("e2b") == "2.21.1"
newer_only = pytest.mark.skipif(IS_OLD, reason="e2b 2.21.1 lacks this call")

ODD_NAMES = [
    "with space",
    "quo\"te'",
    "new\nline",
    "back\\slash",
    "50%25+&=?#;",
    "-dash",
    "žluťoučký 🐎 文",
]


def wait_until(check, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)
    return result
