"""`fix` on planted faults, and beside NNCF's quantize_with_accuracy_control. Arguments pick parts and models."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx

from bench.common import BINARY, ROOT, peer_python, print_table
from bench.planted_faults import planted
from bench.stock_runtime import code_types, int8_mac_share, load_samples, mean_db, run, worst_db
from bench.trained_models import TRAINED

NNCF = "nncf==3.4.0"
COMPARED = ("resnet8", "ppocr_cls", "resnet18", "yunet")
# The goal lies this far above plain INT8, which halves the error's size.
GOAL_OVER_PLAIN_DB = 6


def fix(folder: Path, *arguments: object) -> tuple[Any, float]:
    """The repair, and the CPU seconds that the whole command took. A missed goal is a result too."""
    start = sum(os.times()[2:4])
    done = subprocess.run([BINARY, "fix", *map(str, arguments), "-o", folder], capture_output=True, text=True)
    seconds = sum(os.times()[2:4]) - start
    if done.returncode not in (0, 1):
        raise RuntimeError(done.stderr)
    return json.loads((folder / "result.json").read_text())["repair"], seconds


def repair_faults(name: str, folder: Path) -> list[int]:
    """Counts the faults, and those that came back: with the default flags, and with `--max-bits 8`."""
    case = planted(name)
    samples = load_samples(case.inputs)
    expected = run(case.reference, samples)
    goal = worst_db(expected, run(case.healthy, samples)) - 1

    def comes_back(fault: Path, *flags: object) -> bool:
        repair, _ = fix(folder, case.reference, fault, "--input", case.inputs, "--min-sqnr", goal, *flags)
        fixed = onnx.load(folder / "fixed.onnx")
        types = code_types(fixed)
        still_narrow = len(types) >= len(code_types(onnx.load(fault))) and all(t.itemsize != 2 for t in types)
        decibels = mean_db(expected, run(fixed, samples))
        if decibels >= case.healthy_db - 1 and repair["layers_changed"] <= 3 and still_narrow:
            return True
        kinds = sorted({change["kind"] for change in repair["changes"]})
        print(
            name, fault.name, *flags, f"{decibels - case.healthy_db:+.1f} dB", repair["layers_changed"], "layers", kinds
        )
        return False

    failed = [fault.model for fault in case.faults if not comes_back(fault.model)]
    # A run that came back raised nothing, so it is not repeated under the limit.
    failed_when_limited = [fault for fault in failed if not comes_back(fault, "--max-bits", 8)]
    return [len(case.faults), len(case.faults) - len(failed), len(case.faults) - len(failed_when_limited)]


def bench_faults(names: Sequence[str], folder: Path) -> None:
    counts = {name: repair_faults(name, folder) for name in names}
    total = [sum(column) for column in zip(*counts.values())]
    print_table(
        "Planted faults brought to within 1 dB of the healthy model, with at most 3 layers changed and all in 8 bits",
        ["Model", "Faults", "Default flags", "With --max-bits 8"],
        [
            *([name, *row] for name, row in counts.items()),
            ["All", total[0], *(f"{n} ({n / total[0]:.0%})" for n in total[1:])],
        ],
    )


def compare_with_nncf(name: str, folder: Path) -> list[list[object]]:
    case = planted(name)
    inputs = TRAINED[name]().inputs
    samples = load_samples(inputs)
    expected = run(case.reference, samples)
    plain = worst_db(expected, run(case.healthy, samples))
    goal = round(plain + GOAL_OVER_PLAIN_DB)
    _, our_seconds = fix(folder, case.reference, "--input", inputs, "--min-sqnr", goal)
    command: list[Any] = [
        peer_python("nncf", [NNCF]),
        "-m",
        "bench.nncf_peer",
        case.reference,
        inputs,
        str(goal),
        folder / "nncf.onnx",
    ]
    peer = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True)
    rows: list[list[object]] = []
    for tool, file, seconds in (
        ("layerscope", "fixed.onnx", our_seconds),
        ("NNCF", "nncf.onnx", float(peer.stdout.split()[-1])),
    ):
        decibels, share = worst_db(expected, run(folder / file, samples)), int8_mac_share(folder / file, samples[0])
        rows.append(
            [
                name,
                f"{plain:.1f}",
                goal,
                tool,
                f"{decibels:.1f}",
                f"{share:.1%}",
                f"{seconds:.1f}",
                f"{seconds / our_seconds:.1f}x",
            ]
        )
    return rows


def main() -> None:
    parts = [word for word in sys.argv[1:] if word not in TRAINED] or ["faults", "nncf"]
    names = [word for word in sys.argv[1:] if word in TRAINED]
    with tempfile.TemporaryDirectory() as scratch:
        if "faults" in parts:
            bench_faults(names or list(TRAINED), Path(scratch))
        if "nncf" in parts:
            print_table(
                f"The same goal, beside {NNCF}",
                [
                    "Model",
                    "Plain INT8, dB",
                    "Goal",
                    "Tool",
                    "Worst output, dB",
                    "MACs in 8 bits",
                    "CPU seconds",
                    "Time",
                ],
                [row for name in names or COMPARED for row in compare_with_nncf(name, Path(scratch))],
            )


if __name__ == "__main__":
    main()
