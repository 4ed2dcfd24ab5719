"""`layerscope diff` against the NumPy script that a user would write, and against only reading the same bytes."""

import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from bench.common import BINARY, CACHE, SHARED, Cost, measure, print_table

KB, MB = 1 << 10, 1 << 20
# Tensor size in bytes, and how many of them: 1 GB in all.
BINARY_TENSORS = [(64 * MB, 8), (16 * MB, 16), (4 * MB, 32), (MB, 88), (256 * KB, 128), (32 * KB, 224), (4 * KB, 256)]
TEXT_TENSORS = [(16 * MB, 2), (4 * MB, 4), (256 * KB, 32), (4 * KB, 64)]
ROUNDS = 5


def make_folders(name: str, tensors: list[tuple[int, int]], suffix: str) -> tuple[Path, Path]:
    folder = CACHE / "diff" / name
    left, right = folder / "left", folder / "right"
    if not (folder / "complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        left.mkdir(parents=True)
        right.mkdir()
        random = np.random.default_rng(0)
        for size, count in tensors:
            reference = random.standard_normal(size // 4, dtype=np.float32)
            for side, values in ((left, reference), (right, np.round(reference * 30) / np.float32(30))):
                text = suffix == ".txt"
                content = "".join(map("{:.9f}\n".format, values.tolist())).encode() if text else values.tobytes()
                for index in range(count):
                    (side / f"layer_{size}_{index}{suffix}").write_bytes(content)
        (folder / "complete").touch()
    return left, right


def read_through(path: Path) -> None:
    buffer = bytearray(256 * KB)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def seconds_to_read(folders: tuple[Path, Path]) -> float:
    """On every core, into buffers that stay in the cache, and without the start of a process."""
    files = sorted((path for folder in folders for path in folder.iterdir()), key=lambda path: -path.stat().st_size)
    start = time.perf_counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(read_through, files))
    return time.perf_counter() - start


def compare(name: str, folders: tuple[Path, Path]) -> list[object]:
    ours: list[Cost] = []
    numpy: list[Cost] = []
    reads: list[float] = []
    for _ in range(ROUNDS):
        reads.append(seconds_to_read(folders))
        ours.append(measure([BINARY, "diff", *folders]))
        numpy.append(measure([sys.executable, SHARED / "tools" / "numpy_diff.py", *folders]))
    best, peer = min(cost.seconds for cost in ours), min(cost.seconds for cost in numpy)
    megabytes = sum(path.stat().st_size for path in folders[0].iterdir()) / MB
    return [
        f"{name}, {megabytes:.0f} MB a side",
        f"{best:.3f} s",
        f"{peer:.2f} s",
        f"{peer / best:.1f}x",
        f"{min(reads):.3f} s",
        f"{min(reads) / best:.0%}",
        f"{max(cost.peak_mb for cost in ours):.0f} MB",
    ]


def main() -> None:
    rows = [
        compare("float32", make_folders("float32", BINARY_TENSORS, ".bin")),
        compare("Text", make_folders("text", TEXT_TENSORS, ".txt")),
    ]
    header = ["Files", "`diff`", "NumPy", "Faster by", "Only reading", "Share of that speed", "Peak memory"]
    print_table(f"diff, on warm files, best of {ROUNDS}", header, rows)


if __name__ == "__main__":
    main()
