"""What the benchmarks share: paths, timing a process, environments for heavy peers, and tables."""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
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
    cpu_seconds: float


# A process inherits its parent's peak memory as its own, so a small one in between starts it.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)
sys.exit(status != 0)
"""


def measure(command: Sequence[object]) -> Cost:
    """The wall time, peak resident memory and CPU time of one process, which must succeed."""
    launch = [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)]
    done = subprocess.run(launch, capture_output=True, cwd=ROOT, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{command} failed:\n{done.stderr.decode(errors='replace')[-4000:]}")
    return Cost(*map(float, done.stdout.split()))


def fastest(rounds: int, *runs: Callable[[], Cost]) -> list[Cost]:
    """Runs each in turn, `rounds` times over, and keeps the least of each figure."""
    series = zip(*([astuple(run()) for run in runs] for _ in range(rounds)))
    return [Cost(*map(min, zip(*costs))) for costs in series]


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
