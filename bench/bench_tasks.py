"""What a task's metric costs: `inspect` on the zoo's models, beside the same run with every output ignored."""

import argparse
import tempfile
from pathlib import Path

from bench.common import BINARY, SHARED, Cost, measure, print_table

ZOO = SHARED / "data" / "zoo"
LABELS = {"mobile": "labels.txt", "detector": "annotations.json", "unet": "masks", "gcrn": None}
MORE_SAMPLES = 10


def measure_model(name: str, scratch: Path, rounds: int) -> list[str]:
    models = [ZOO / name / "float.onnx", SHARED / "data" / "corpus" / "aimet" / f"{name}-w8a8" / "target.onnx"]
    inputs, labels = ["--input", ZOO / name / "inputs"], LABELS[name]

    def inspect(*flags: object) -> Cost:
        return measure([BINARY, "inspect", *models, *inputs, "--no-diagnose", "--no-timing", "-o", scratch, *flags])

    task = ["--labels", ZOO / name / labels] if labels else []
    costs = zip(*((inspect(*task), inspect("--task", "ignore")) for _ in range(rounds)))
    ours, bare = (min(series, key=lambda cost: cost.seconds) for series in costs)
    # A plain list of classes has one for each sample, so it does not fit repeated ones.
    many = inspect(*inputs * (MORE_SAMPLES - 1), *(task if name != "mobile" else []))
    return [name, f"{ours.seconds / bare.seconds - 1:+.1%}", f"{many.peak_mb / ours.peak_mb - 1:+.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="the fastest round counts")
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as scratch:
        rows = [measure_model(name, Path(scratch), rounds) for name in LABELS]
    print_table(
        "tasks",
        ["Model", "Time that the task adds to the figures alone", "Peak memory with ten times the samples"],
        rows,
    )


if __name__ == "__main__":
    main()
