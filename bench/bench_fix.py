"""`fix` on planted faults, beside NNCF's quantize_with_accuracy_control, and on ever larger models."""

import argparse
import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx

from bench.bench_scale import many_outputs, residual_chain
from bench.common import BINARY, ROOT, peer_python, print_table
from bench.planted_faults import planted
from bench.stock_runtime import code_types, int8_mac_share, load_samples, mean_db, run, worst_db
from bench.trained_models import TRAINED, random_crops

NNCF = "nncf==3.4.0"
COMPARED = ("resnet8", "ppocr_cls", "resnet18", "yunet")
# The goal lies this far above plain INT8, which halves the error's size.
GOAL_OVER_PLAIN_DB = 6
ANY_MODEL_DB = -100
SAMPLES = 32
PARTS = ("faults", "nncf", "growth")
# NNCF makes no report, so the comparison leaves out the diagnosis and the times of ours.
PLAIN_REPORT = ("--no-diagnose", "--no-timing")


def fix(folder: Path, *arguments: object) -> tuple[Any, float]:
    """The repair, and the CPU seconds that the whole command took. A missed goal is a result too."""
    start = sum(os.times()[2:4])
    done = subprocess.run([BINARY, "fix", *map(str, arguments), "-o", folder], capture_output=True, text=True)
    seconds = sum(os.times()[2:4]) - start
    if done.returncode not in (0, 1):
        raise RuntimeError(done.stderr)
    return json.loads((folder / "result.json").read_text())["repair"], seconds


def repair_faults(name: str, seed: int, folder: Path) -> list[int]:
    """Counts the faults, and those that came back."""
    case = planted(name, seed)
    samples = load_samples(case.inputs)
    expected = run(case.reference, samples)
    goal = worst_db(expected, run(case.healthy, samples)) - 1

    def comes_back(fault: Path) -> bool:
        repair, _ = fix(folder, case.reference, fault, "--input", case.inputs, "--min-sqnr", goal, *PLAIN_REPORT)
        fixed = onnx.load(folder / "fixed.onnx")
        types = code_types(fixed)
        still_narrow = len(types) >= len(code_types(onnx.load(fault))) and all(t.itemsize != 2 for t in types)
        decibels = mean_db(expected, run(fixed, samples))
        if decibels >= case.healthy_db - 1 and repair["layers_changed"] <= 3 and still_narrow:
            return True
        kinds = sorted({change["kind"] for change in repair["changes"]})
        print(name, fault.name, f"{decibels - case.healthy_db:+.1f} dB", repair["layers_changed"], "layers", kinds)
        return False

    return [len(case.faults), sum(comes_back(fault.model) for fault in case.faults)]


def bench_faults(names: Sequence[str], seed: int, folder: Path) -> None:
    counts = {name: repair_faults(name, seed, folder) for name in names}
    faults, repaired = (sum(column) for column in zip(*counts.values()))
    print_table(
        "Planted faults brought to within 1 dB of the healthy model, with at most 3 layers changed and all in 8 bits",
        ["Model", "Faults", "Repaired"],
        [*([name, *row] for name, row in counts.items()), ["All", faults, f"{repaired} ({repaired / faults:.0%})"]],
    )


def compare_with_nncf(name: str, seed: int, folder: Path) -> list[object]:
    reference = planted(name).reference
    inputs = random_crops(name, SAMPLES, 2 * seed)
    given, unseen = load_samples(inputs), load_samples(random_crops(name, SAMPLES, 2 * seed + 1))
    expected, expected_unseen = run(reference, given), run(reference, unseen)
    fix(folder, reference, "--input", inputs, "--min-sqnr", ANY_MODEL_DB, *PLAIN_REPORT)
    plain = worst_db(expected, run(folder / "fixed.onnx", given))
    goal = round(plain + GOAL_OVER_PLAIN_DB)
    _, our_seconds = fix(folder, reference, "--input", inputs, "--min-sqnr", goal, *PLAIN_REPORT)
    models = [folder / "fixed.onnx", folder / "nncf.onnx"]
    command: list[Any] = [peer_python("nncf", [NNCF]), "-m", "bench.nncf_peer", reference, inputs, str(goal), models[1]]
    peer = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True)
    their_seconds = float(peer.stdout.split()[-1])
    return [
        name,
        f"{plain:.1f}",
        goal,
        " / ".join(f"{worst_db(expected, run(model, given)):.1f}" for model in models),
        " / ".join(f"{worst_db(expected_unseen, run(model, unseen)):.1f}" for model in models),
        " / ".join(f"{int8_mac_share(model, given[0]):.1%}" for model in models),
        f"{our_seconds:.1f} / {their_seconds:.1f}",
        f"{their_seconds / our_seconds:.1f}x",
    ]


def seconds_to_halve_the_error(folder: Path, *start: object) -> float:
    plain, _ = fix(folder, *start, "--min-sqnr", ANY_MODEL_DB, *PLAIN_REPORT)
    repair, seconds = fix(folder, *start, "--min-sqnr", round(plain["before"]["sqnr_db"] + GOAL_OVER_PLAIN_DB))
    if not repair["goal_met"]:
        raise RuntimeError(repair["verdict"])
    return seconds


def bench_growth(folder: Path) -> None:
    def chain(nodes: int) -> list[object]:
        reference, _, *inputs = residual_chain(nodes)
        return [reference, *inputs]

    cases: dict[str, list[list[object]]] = {
        "2,000 against 200 nodes": [chain(nodes) for nodes in (200, 2000)],
        "400 against 40 outputs": [[many_outputs(folder, count), "--random", SAMPLES] for count in (40, 400)],
    }
    rows = []
    for label, starts in cases.items():
        less, more = (seconds_to_halve_the_error(folder, *start) for start in starts)
        rows.append([label, f"{more:.2f} against {less:.2f}: {more / less:.1f}x"])
    print_table(f"A default fix, {GOAL_OVER_PLAIN_DB} dB above plain INT8", ["", "CPU seconds"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench fix", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--models", nargs="+", choices=TRAINED)
    parser.add_argument("--seed", type=int, default=0, help="picks the faults, and the inputs beside NNCF")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if "faults" in arguments.parts:
            bench_faults(arguments.models or list(TRAINED), arguments.seed, Path(scratch))
        if "growth" in arguments.parts:
            bench_growth(Path(scratch))
        if "nncf" in arguments.parts:
            names = [name for name in COMPARED if name in (arguments.models or COMPARED)]
            print_table(
                f"The same goal for the worst output on {SAMPLES} samples: fix / {NNCF}",
                ["Model", "Plain INT8", "Goal", "dB", "dB on new samples", "MACs in 8 bits", "CPU seconds", "Faster"],
                [compare_with_nncf(name, arguments.seed, Path(scratch)) for name in names],
            )


if __name__ == "__main__":
    main()
