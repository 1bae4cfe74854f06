"""Each row of the checklist has a test that fails when its guard is taken out.

A guard is taken out of a copy of its source file, which is compiled and linked ahead of the build's
own library. So the product has no switch for any of this.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from harness import AIRLOCK, ROOT
from rig.guards import GUARDS

BUILD = AIRLOCK.parent


def sources_without(guard):
    sources = {}
    for name, old, new in guard.edits:
        path = ROOT / "src" / name
        pattern = r"\s+".join(map(re.escape, old.split()))
        source = sources.get(path) or path.read_text()
        sources[path], count = re.subn(pattern, new, source)
        assert count, f"{name} no longer has `{old}`: update rig/guards.py"
    return sources


def link(program, objects, folder):
    steps = subprocess.check_output(["ninja", "-t", "commands", program], cwd=BUILD, text=True)
    words = shlex.split(steps.splitlines()[-1].split("&&")[1])
    output = words.index("-o") + 1
    words[output : output + 1] = [folder / program, *objects]
    subprocess.run(words, cwd=BUILD, check=True)
    return str(folder / program)


def build_without(guard, folder):
    """Returns the variables that make a test run use what was built."""
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    objects = []
    for path, source in sources_without(guard).items():
        entry = next(e for e in commands if e["file"] == str(path) and "/host.dir/" in e["command"])
        words = shlex.split(entry["command"])
        copy = folder / f"{len(objects)}.c"
        copy.write_text(source)
        objects.append(str(copy.with_suffix(".o")))
        compiler = words[: words.index("-o")]
        subprocess.run([*compiler, "-w", "-o", objects[-1], "-c", copy], cwd=BUILD, check=True)

    variables = {"AIRLOCK_EGRESS_NODE_BIN": link("airlock-egress-node", objects, folder)}
    if any(name.startswith("control/") for name, _, _ in guard.edits):
        variables["AIRLOCK_BIN"] = link("airlock", objects, folder)
    return variables


def test_every_guard_is_where_the_table_says():
    for guard in GUARDS:
        sources_without(guard)
        module, _, name = guard.test.partition("::")
        test_source = (Path(__file__).parent / f"test_egress_{module}.py").read_text()
        assert f"def test_{name.split('[')[0]}(" in test_source


@pytest.mark.full
@pytest.mark.parametrize("guard", GUARDS, ids=lambda guard: guard.name)
def test_fails_without_its_guard(guard, tmp_path):
    module, _, name = guard.test.partition("::")
    test = f"{Path(__file__).parent}/test_egress_{module}.py::test_{name}"
    variables = build_without(guard, tmp_path) | {"AIRLOCK_TEST_PATIENCE": "10"}
    done = subprocess.run(
        [ROOT / "scripts/isolated", sys.executable, "-m", "pytest", "-q", "--tb=short", test],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    # A crash would fail the test too, and prove nothing.
    assert "1 failed" in done.stdout and "Sanitizer" not in done.stdout, done.stdout + done.stderr
    print(done.stdout)
