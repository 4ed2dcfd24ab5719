"""How `inspect` grows with the number of nodes and samples, and that a model over 2 GB works."""

import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.common import BINARY, Cost, measure, print_table
from bench.networks import Builder, model_pair, sample_folder

SHAPE = [1, 8, 8, 8]
ROUNDS = 3


def residual_chain(nodes: int, samples: Path) -> tuple[Path, Path]:
    def build(net: Builder) -> str:
        x = "x"
        for _ in range(nodes // 4):
            x = net.add("Tanh", net.add("Add", x, net.add("Relu", net.conv(x, 8, 8, 1, gain=1))))
        return x

    return model_pair(f"chain-{nodes}", build, SHAPE, samples)


def large_model(folder: Path, layers: int = 9, width: int = 8192) -> Path:
    """Square float32 matrices in one external file: 2.4 GB by default."""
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


def many_outputs(folder: Path, count: int) -> Path:
    rng, net = np.random.default_rng(count), Builder()
    for index in range(count):
        net.constants.append(numpy_helper.from_array(rng.standard_normal((16, 16), np.float32), f"w{index}"))
    outputs = [net.add("MatMul", "x", f"w{index}") for index in range(count)]
    ports = [
        [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [1, 16]) for n in side] for side in (["x"], outputs)
    ]
    graph = helper.make_graph(net.nodes, "outputs", *ports, net.constants)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10), folder / "many.onnx"
    )
    return folder / "many.onnx"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"

        def inspect(nodes: int, count: int) -> Cost:
            samples = sample_folder("small", SHAPE, count, distinct=count)
            return measure([BINARY, "inspect", *residual_chain(nodes, samples), "--input", samples, "-o", out])

        rows = []
        for label, small, large in [
            ("5,000 against 500 nodes, 16 samples", (500, 16), (5000, 16)),
            ("10,000 against 1,000 samples, 100 nodes", (100, 1000), (100, 10000)),
        ]:
            rounds = [(inspect(*small), inspect(*large)) for _ in range(ROUNDS)]
            before, after = (min(costs, key=lambda cost: cost.seconds) for costs in zip(*rounds))
            times = f"{after.seconds:.2f} s against {before.seconds:.2f} s: {after.seconds / before.seconds:.1f}x"
            rows.append([label, times, f"{after.peak_mb:,.0f} MB against {before.peak_mb:,.0f} MB"])

        cost = measure([BINARY, "inspect", large_model(Path(scratch)), "--random", 4, "-o", out])
        decibels = json.loads((out / "result.json").read_text())["outputs"][0]["sqnr_db"]
        label = f"2.4 GB of weights through the built-in quantizer, 4 samples ({decibels:.1f} dB)"
        rows.append([label, f"{cost.seconds:.0f} s", f"{cost.peak_mb:,.0f} MB"])

        flags = ["--random", 32, "--min-sqnr", 43, "--threads", 1, "-o", out]
        before, after = (measure([BINARY, "fix", many_outputs(Path(scratch), count), *flags]) for count in (40, 400))
        times = f"{after.seconds:.2f} s against {before.seconds:.2f} s: {after.seconds / before.seconds:.1f}x"
        rows.append(
            ["`fix` on 400 against 40 outputs", times, f"{after.peak_mb:,.0f} MB against {before.peak_mb:,.0f} MB"]
        )
    print_table("Scale of a default inspect", ["", "Time", "Peak memory"], rows)


if __name__ == "__main__":
    main()
