"""Models with gigabytes of weights, and speech and language models with a fault planted in each."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.common import BINARY, CACHE, ROOT, SHARED, Cost, measure, peer_python, print_table
from bench.networks import Builder

EXPORTER = ["torch==2.10.0", "optimum-onnx==0.1.0", "transformers==4.57.6", "accelerate", "onnx-ir"]
# The model, its quantized form, the samples, and a part of the name of the layer whose weights are spoiled.
HUB_CASES = {
    "Whisper tiny's encoder, int8": ("whisper/encoder_model", "int8", "speech", "layers.2/fc1"),
    "Its merged decoder with the cache, int8": ("whisper/decoder_model_merged", "int8", "cached_steps", "layers.1/fc2"),
    "The same from the first step, so both branches": (
        "whisper/decoder_model_merged",
        "int8",
        "all_steps",
        "layers.1/fc2",
    ),
    "SmolLM2-135M-Instruct, 4-bit weights": ("smol/model", "q4", "steps", "layers.17/mlp/up_proj"),
}


def large_model(folder: Path, layers: int, width: int) -> Path:
    """Square float32 matrices in one external file."""
    block = np.random.default_rng(0).standard_normal((width, width), np.float32) / np.float32(np.sqrt(width))
    net, x = Builder(), "x"
    with (folder / "large.data").open("wb") as data:
        for layer in range(layers):
            weights = onnx.TensorProto(name=f"w{layer}", data_type=onnx.TensorProto.FLOAT, dims=block.shape)
            weights.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": "large.data", "offset": data.tell(), "length": block.nbytes}.items():
                weights.external_data.add(key=key, value=str(value))
            np.roll(block, layer, axis=0).tofile(data)
            net.constants.append(weights)
            x = net.add("Tanh", net.add("MatMul", x, weights.name))
    ports = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, width])] for name in ("x", x)]
    graph = helper.make_graph(net.nodes, "large", *ports, net.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
    (folder / "large.onnx").write_bytes(model.SerializeToString())
    return folder / "large.onnx"


def inspect(out: Path, *arguments: object) -> tuple[Cost, dict[str, Any]]:
    cost = measure([BINARY, "inspect", *arguments, "-o", out])
    return cost, json.loads((out / "result.json").read_text())


def costs(cost: Cost) -> list[str]:
    return [f"{cost.seconds:.0f} s", f"{cost.cpu_seconds:.0f} s", f"{cost.peak_mb:,.0f} MB"]


def measure_weights(scratch: Path) -> None:
    rows = []

    def add(label: str, weights: Path, *models: Path) -> None:
        cost, result = inspect(scratch / "out", *models, "--random", 4)
        size = weights.stat().st_size
        figures = [f"{result['outputs'][0]['sqnr_db']:.1f} dB", *costs(cost), f"{cost.peak_mb * 2**20 / size:.2f}x"]
        rows.append([f"{size / 1e9:.1f} GB {label}", *figures])

    model, whole, data = large_model(scratch, 16, 4096), scratch / "whole.onnx", scratch / "large.data"
    onnx.save(onnx.load(model), whole)
    add("in one file, built-in quantizer", whole, whole)
    add("against that quantized file", whole, whole, (scratch / "out/quantized.onnx").rename(scratch / "int8.onnx"))
    add("of external weights, built-in quantizer", data, large_model(scratch, 9, 8192))
    print_table("Large weights", ["", "SQNR", "Time", "CPU time", "Peak memory", "Over the weights"], rows)


def graphs_in(graph: Any) -> Iterator[Any]:
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        yield from graphs_in(attribute.g)


def plant_fault(source: Path, layer: str, faulty: Path) -> None:
    """Swaps each two neighbouring codes of one layer's weights, as a converter that packs them wrongly would."""
    model = onnx.load(source)
    graphs = list(graphs_in(model.graph))
    products = (node for graph in graphs for node in graph.node if node.op_type in ("MatMulNBits", "MatMulInteger"))
    names = {node.input[1] for node in products if layer in node.name}
    if not names:
        raise RuntimeError(f"{source} has no layer '{layer}'")
    for weight in (weight for graph in graphs for weight in graph.initializer if weight.name in names):
        codes = numpy_helper.to_array(weight)
        swapped = codes << 4 | codes >> 4 if codes.dtype == np.uint8 else codes[np.arange(len(codes)) ^ 1]
        weight.CopyFrom(numpy_helper.from_array(swapped, weight.name))
    onnx.save(model, faulty)


def measure_hub_models(scratch: Path) -> None:
    folder = CACHE / "hub"
    if not (folder / "smol/model.q4.onnx").exists():
        recording = SHARED / "data/models/gtcrn/enh.wav"
        subprocess.run([peer_python("optimum", EXPORTER), ROOT / "bench/hub_models.py", folder, recording], check=True)
    rows = []
    for label, (name, form, samples, layer) in HUB_CASES.items():
        model, quantized = folder / f"{name}.onnx", folder / f"{name}.{form}.onnx"
        inputs = ["--input", model.parent / samples]
        cost, healthy = inspect(scratch / "out", model, quantized, *inputs)
        alarms = sum(finding["cause"] in ("mismatch", "overflow", "input") for finding in healthy["findings"])
        plant_fault(quantized, layer, scratch / "faulty.onnx")
        first = inspect(scratch / "out", model, scratch / "faulty.onnx", *inputs)[1]["findings"][0]
        named = f"{'Named' if layer in str(first['tensor']) else 'MISSED'} first, as `{first['cause']}`"
        coverage = f"{healthy['coverage']['compared']:,} ({healthy['coverage']['share']:.0%})"
        rows.append([label, coverage, *costs(cost), alarms, named])
    header = ["", "Tensors compared", "Time", "CPU time", "Peak memory", "False alarms", "The planted fault"]
    print_table("Speech and language models", header, rows)


def main() -> None:
    parts = {"weights": measure_weights, "hub": measure_hub_models}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for name in [only] if only else parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
