"""The speed and memory of `inspect`, beside two other debuggers and the cost of only running the models."""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from bench.common import BINARY, Cost, fastest, measure, peer_python, print_table
from bench.networks import NETWORKS, SAMPLES, model_pair, sample_folder

SHAPE = [1, 3, 224, 224]
FEW_SAMPLES = 16
FIGURES_ONLY = ("--no-diagnose", "--no-timing")


def times(cost: Cost, other: Cost) -> str:
    return f"{cost.seconds / other.seconds:.2f}x (CPU time {cost.cpu_seconds / other.cpu_seconds:.2f}x)"


def measure_network(name: str, scratch: Path, rounds: int) -> dict[str, str]:
    few, samples, many = (sample_folder("images", SHAPE, count) for count in (FEW_SAMPLES, SAMPLES, 10 * SAMPLES))
    models = model_pair(name, NETWORKS[name], SHAPE, samples)

    def inspect(inputs: Path, *flags: str) -> Cost:
        return measure([BINARY, "inspect", *models, "--input", inputs, "-o", scratch / "out", *flags])

    def peer(kind: str, inputs: Path, python: object = sys.executable) -> Cost:
        """Timed without Python's start and imports, which favours the peer."""
        cost = measure([python, "-m", "bench.inspect_peers", kind, *models, inputs, scratch / "seconds"])
        return replace(cost, seconds=float((scratch / "seconds").read_text()))

    ours, full, floor, ours_few, full_few = fastest(
        rounds,
        lambda: inspect(samples, *FIGURES_ONLY),
        lambda: inspect(samples),
        lambda: peer("floor", samples),
        lambda: inspect(few, *FIGURES_ONLY),
        lambda: inspect(few),
    )
    debugger = peer("qdq_loss_debug", samples)
    polygraphy = peer("polygraphy", few, peer_python("polygraphy", ["polygraphy==0.53.6"]))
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
        "Its time over the figures alone": times(full, ours),
        "Its peak memory with ten times the samples": f"{full_many.peak_mb / full.peak_mb - 1:+.1%}",
        f"{FEW_SAMPLES} samples: the default over the figures alone": times(full_few, ours_few),
        f"{FEW_SAMPLES} samples: Polygraphy": f"{polygraphy.seconds:.1f} s, {polygraphy.peak_mb:,.0f} MB",
        "The figures alone are faster by": f"{polygraphy.seconds / ours_few.seconds:.1f}x",
        "The default is faster by": f"{polygraphy.seconds / full_few.seconds:.1f}x",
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
