"""The speed and memory of `inspect`, beside ONNX Runtime's debugger and the cost of only running the models."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench.common import BINARY, Cost, measure, print_table
from bench.networks import NETWORKS, SAMPLES, model_pair, sample_folder

SHAPE = [1, 3, 224, 224]
FIGURES_ONLY = ("--no-diagnose", "--no-timing")


def measure_network(name: str, scratch: Path, rounds: int) -> dict[str, str]:
    samples, many = sample_folder("images", SHAPE, SAMPLES), sample_folder("images", SHAPE, 10 * SAMPLES)
    models = model_pair(name, NETWORKS[name], SHAPE, samples)

    def inspect(inputs: Path, *flags: str) -> Cost:
        return measure([BINARY, "inspect", *models, "--input", inputs, "-o", scratch / "out", *flags])

    def peer(kind: str) -> Cost:
        """Timed without Python's start and imports, which favours the peer."""
        cost = measure([sys.executable, "-m", "bench.inspect_peers", kind, *models, samples, scratch / "seconds"])
        return Cost(float((scratch / "seconds").read_text()), cost.peak_mb)

    runs: list[Callable[[], Cost]] = [
        lambda: inspect(samples, *FIGURES_ONLY),
        lambda: inspect(samples),
        lambda: peer("floor"),
    ]
    costs = zip(*([run() for run in runs] for _ in range(rounds)))
    ours, full, floor = (min(series, key=lambda cost: cost.seconds) for series in costs)
    debugger = peer("qdq_loss_debug")
    ours_many, full_many = inspect(many, *FIGURES_ONLY), inspect(many)
    return {
        "`qdq_loss_debug`": f"{debugger.seconds:.1f} s, {debugger.peak_mb:,.0f} MB",
        "The floor: both models with taps, no statistics": f"{floor.seconds:.2f} s",
        "`inspect --no-diagnose --no-timing`": f"{ours.seconds:.2f} s, {ours.peak_mb:,.0f} MB",
        "Faster than `qdq_loss_debug` by": f"{debugger.seconds / ours.seconds:.1f}x",
        "Time over the floor": f"{ours.seconds / floor.seconds:.2f}x",
        "Share of its peak memory": f"1/{debugger.peak_mb / ours.peak_mb:.0f}",
        "Peak memory with ten times the samples": f"{ours_many.peak_mb / ours.peak_mb - 1:+.1%}",
        "Default `inspect`, with diagnosis and timing": f"{full.seconds:.2f} s, {full.peak_mb:,.0f} MB",
        "Its time over the figures alone": f"{full.seconds / ours.seconds:.2f}x",
        "Its peak memory with ten times the samples": f"{full_many.peak_mb / full.peak_mb - 1:+.1%}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="the fastest round counts")
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as scratch:
        columns = [measure_network(name, Path(scratch), rounds) for name in NETWORKS]
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    print_table(f"inspect, {SAMPLES} samples", ["", *NETWORKS], rows)


if __name__ == "__main__":
    main()
