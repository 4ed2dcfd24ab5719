"""Running the built program as a user does, and finding the shared test data."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = ROOT / "build" / "bin" / "layerscope"
SHARED = ROOT.parent / "shared"
DIGITS = ROOT / "examples" / "digits"


def shared(relative):
    """A path under ../shared. Skips the test where that folder is absent, except in CI."""
    if not SHARED.is_dir() and not os.environ.get("CI"):
        pytest.skip("../shared is absent")
    path = SHARED / relative
    assert path.exists(), f"{path} is missing"
    return path


def layerscope(*arguments, status=0, **options):
    """Runs the program and checks its exit status; `status=None` accepts any."""
    options.setdefault("timeout", 600)
    done = subprocess.run([BINARY, *map(str, arguments)], capture_output=True, text=True, **options)
    assert status is None or done.returncode == status, f"status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def peak_mb(*arguments, status=0):
    """Measured by a small parent, as a child's peak starts from the size of the process that forked it."""
    script = (
        "import resource, subprocess, sys;"
        f"assert subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode == {status};"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    return float(subprocess.check_output([sys.executable, "-S", "-c", script, BINARY, *map(str, arguments)]))


def load_result(folder):
    def refuse(constant):
        raise AssertionError(f"result.json holds {constant}, which is not strict JSON")

    return json.loads((Path(folder) / "result.json").read_text(encoding="utf-8"), parse_constant=refuse)


def inspect(out, *arguments, **options):
    """Runs `inspect ... -o out` and returns its result."""
    layerscope("inspect", *arguments, "-o", out, **options)
    return load_result(out)


def rows(result, table="tensors"):
    return {row["name"]: row for row in result[table]}
