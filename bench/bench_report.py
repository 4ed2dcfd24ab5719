"""The HTML report's size, and how fast Chromium opens it. Exits with 1 if a limit is missed."""

import json
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench import trained_models
from bench.common import BINARY, CACHE, measure, print_table
from tests.support.browser import find_or_install_browser, run_node

FOLDER = CACHE / "report"
MOST_SECONDS_TO_OPEN = 2
REPEATS = 3


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    inputs: Path
    most_mb: float


def residual_chain(blocks: int, channels: int = 32) -> onnx.ModelProto:
    """Four nodes for each block. The quantizer fuses none, so every one has plots: the worst case for size."""
    random = np.random.default_rng(0)
    nodes, weights, last = [], [], "x"
    for block in range(blocks):
        scope = f"/stage{block // 50}/block{block % 50}"
        values = random.normal(scale=0.02, size=(channels, channels, 1, 1)).astype(np.float32)
        weights.append(numpy_helper.from_array(values, f"{scope}/weight"))
        steps = {
            "Conv": [last, f"{scope}/weight"],
            "Tanh": [f"{scope}/Conv_output"],
            "Mul": [f"{scope}/Tanh_output", f"{scope}/Conv_output"],
            "Sub" if block % 2 else "Add": [last, f"{scope}/Mul_output"],
        }
        nodes += [helper.make_node(op, reads, [f"{scope}/{op}_output"], f"{scope}/{op}") for op, reads in steps.items()]
        last = nodes[-1].output[0]
    first, final = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, channels, 8, 8]) for name in ("x", last))
    graph = helper.make_graph(nodes, "chain", [first], [final], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def large_case() -> Case:
    FOLDER.mkdir(parents=True, exist_ok=True)
    onnx.save(residual_chain(blocks=1250), FOLDER / "chain.onnx")
    random = np.random.default_rng(1)
    samples = ({"x": random.normal(size=(1, 32, 8, 8)).astype(np.float32)} for _ in range(32))
    return Case("5,000 nodes", FOLDER / "chain.onnx", trained_models.save_inputs("report_chain", samples), 15)


def browse(chromium: str, page: Path) -> dict[str, float]:
    runs = []
    for _ in range(REPEATS):
        done = run_node("tests/measure.js", page, ENGINE="chromium", BROWSER=chromium)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        runs.append(json.loads(done.stdout))
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def main() -> int:
    chromium = find_or_install_browser("chromium")
    if not chromium:
        print("The report benchmark was skipped: it needs `chromium` on PATH.")
        return 0
    resnet, minilm = trained_models.resnet18(224), trained_models.minilm()
    cases = [Case("ResNet-18", resnet.model, resnet.inputs, 1.5), Case("MiniLM-L6", minilm.model, minilm.inputs, 15)]
    rows = []
    for number, case in enumerate([*cases, large_case()]):
        out = FOLDER / str(number)
        measure([BINARY, "inspect", case.model, "--input", case.inputs, "-o", out])
        megabytes = (out / "report.html").stat().st_size / 1e6
        seconds = browse(chromium, out / "report.html")
        met = megabytes < case.most_mb and seconds["open"] < MOST_SECONDS_TO_OPEN
        times = [f"{seconds[key]:.2f}" for key in ("open", "slowest_tab", "expand_all")]
        rows.append([case.name, f"{megabytes:.2f}", *times, "met" if met else "MISSED"])
    header = ["Model", "Size (MB)", "Open (s)", "Slowest tab (s)", "Expand all scopes (s)", "Limits"]
    print_table("HTML report", header, rows)
    return int(any(row[-1] != "met" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
