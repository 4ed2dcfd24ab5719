"""What the benchmarks share: paths, timing a process, environments for heavy peers, and tables."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BINARY = ROOT / "build" / "bin" / "layerscope"
SHARED = ROOT.parent / "shared"
# Generated models, downloads and the peers' environments, kept between runs.
CACHE = Path(os.environ.get("LAYERSCOPE_BENCH_CACHE", ROOT / ".cache" / "bench"))


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float


def measure(command: Sequence[object]) -> Cost:
    """Wall time and peak resident memory of one process, which must succeed."""
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log, cwd=ROOT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            log.seek(0)
            raise RuntimeError(f"{command} failed:\n{log.read().decode(errors='replace')[-4000:]}")
    return Cost(seconds, usage.ru_maxrss / 1024)


def peer_python(name: str, requirements: Sequence[str]) -> Path:
    """The interpreter of a virtual environment that adds `requirements` to the project's own packages."""
    folder = CACHE / "envs" / name
    python, stamp, wanted = folder / "bin" / "python", folder / "requirements.txt", "\n".join(requirements)
    if not stamp.exists() or stamp.read_text() != wanted:
        subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", *requirements], check=True)
        stamp.write_text(wanted)
    return python


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Markdown, ready for the docs."""
    print(f"\n## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    sys.stdout.flush()
