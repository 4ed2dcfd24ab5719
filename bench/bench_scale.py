"""How `inspect` grows with the number of nodes, dumps and samples, and with the size of the tensors."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from bench.common import BINARY, CACHE, fastest, measure, print_table
from bench.networks import Builder, model_pair, sample_folder

SHAPE = [1, 8, 8, 8]


def chain(net: Builder, nodes: int) -> str:
    x = "x"
    for _ in range(nodes // 4):
        x = net.add("Tanh", net.add("Add", x, net.add("Relu", net.conv(x, 8, 8, 1, gain=1))))
    return x


def residual_chain(nodes: int, count: int = 16) -> list[object]:
    samples = sample_folder("small", SHAPE, count, distinct=count)
    return [*model_pair(f"chain-{nodes}", lambda net: chain(net, nodes), SHAPE, samples), "--input", samples]


def wide_tensors(side: int) -> list[object]:
    """Eight layers whose tensors have 32 channels of side x side values."""

    def build(net: Builder) -> str:
        x = net.add("Relu", net.conv("x", 3, 32, 3))
        for _ in range(7):
            x = net.add("Relu", net.conv(x, 32, 32, 3))
        return x

    shape = [1, 3, side, side]
    samples = sample_folder(f"side-{side}", shape, 16)
    return [*model_pair(f"wide-{side}", build, shape, samples), "--input", samples]


def nameless_dumps(count: int) -> list[object]:
    """Every tensor of a chain, rounded to 8 bits, in files that are only numbered."""
    samples, folder = sample_folder("small", SHAPE, 4), CACHE / "dumps" / str(count)
    if not (folder / "model.onnx").exists():
        net = Builder()
        folder.mkdir(parents=True, exist_ok=True)
        net.save(folder / "tapped.onnx", SHAPE, chain(net, count))
        model = onnx.load(folder / "tapped.onnx")
        names = [node.output[0] for node in model.graph.node]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names[:-1])
        session = ort.InferenceSession(model.SerializeToString())
        for index, sample in enumerate(sorted(samples.iterdir())):
            (folder / "dumps" / str(index)).mkdir(parents=True, exist_ok=True)
            for number, values in enumerate(session.run(names, {"x": np.load(sample)})):
                step = np.float32(np.abs(values).max() / 127 or 1)
                np.save(folder / "dumps" / str(index) / f"{number:05}.npy", np.round(values / step) * step)
        (folder / "tapped.onnx").rename(folder / "model.onnx")
    return [folder / "model.onnx", folder / "dumps", "--input", samples]


def many_outputs(folder: Path, count: int) -> Path:
    rng, net = np.random.default_rng(count), Builder()
    for index in range(count):
        net.constants.append(numpy_helper.from_array(rng.standard_normal((16, 16), np.float32), f"w{index}"))
    outputs = [net.add("MatMul", "x", f"w{index}") for index in range(count)]
    ports = [
        [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [1, 16]) for n in side] for side in (["x"], outputs)
    ]
    graph = helper.make_graph(net.nodes, "outputs", *ports, net.constants)
    path = folder / f"many-{count}.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10), path)
    return path


def compare_sizes(label: str, small: list[object], large: list[object], rounds: int) -> list[str]:
    before, after = fastest(rounds, lambda: measure([BINARY, *small]), lambda: measure([BINARY, *large]))
    times = [(after.seconds, before.seconds), (after.cpu_seconds, before.cpu_seconds)]
    ratios = [f"{more:.2f} s against {less:.2f} s: {more / less:.1f}x" for more, less in times]
    return [label, *ratios, f"{after.peak_mb:,.0f} MB against {before.peak_mb:,.0f} MB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="the fastest round counts")
    rounds = parser.parse_args().rounds
    cases = {
        "5,000 against 500 nodes, 16 samples": (residual_chain(500), residual_chain(5000)),
        "6,000 against 600 nameless dumps, 4 samples": (nameless_dumps(600), nameless_dumps(6000)),
        "Tensors of 8.4 against 0.84 MB, 16 samples": (wide_tensors(81), wide_tensors(256)),
        "10,000 against 1,000 samples, 100 nodes": (residual_chain(100, 1000), residual_chain(100, 10000)),
    }
    with tempfile.TemporaryDirectory() as scratch:
        out = ["-o", Path(scratch) / "out"]
        rows = [
            compare_sizes(label, ["inspect", *small, *out], ["inspect", *large, *out], rounds)
            for label, (small, large) in cases.items()
        ]
        flags = ["--random", 32, "--min-sqnr", 43, "--threads", 1, *out]
        few, many = (["fix", many_outputs(Path(scratch), count), *flags] for count in (40, 400))
        rows.append(compare_sizes("`fix` on 400 against 40 outputs", few, many, 1))
    print_table("Scale of a default inspect", ["", "Time", "CPU time", "Peak memory"], rows)


if __name__ == "__main__":
    main()
