"""Dump folders as devices leave them, and a judge of how they were paired."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support.oracle import node, run_model, save_model

BREAKS = ("noise", "zeros", "channels", "gain", "file_only")


def small_cnn(path, channels=8, size=8, seed=0):
    """Three Conv and Relu layers with a skip, then a classifier. By default C = H = W."""
    rng = np.random.default_rng(seed)
    weights = {f"w{i}": rng.normal(0, (9 * channels) ** -0.5, (channels, channels, 3, 3)) for i in (1, 2, 3)}
    weights["fc"] = rng.normal(0, 1, (channels, 10))
    nodes = [
        node("Conv", "image w1", "/stem/conv", pads=[1] * 4),
        node("Relu", "/stem/conv", "/stem/relu"),
        node("Conv", "/stem/relu w2", "/block/conv1", pads=[1] * 4),
        node("Relu", "/block/conv1", "/block/relu"),
        node("Conv", "/block/relu w3", "/block/conv2", pads=[1] * 4),
        node("Add", "/block/conv2 /stem/relu", "/block/sum"),
        node("GlobalAveragePool", "/block/sum", "/head/pool"),
        node("Flatten", "/head/pool", "/head/flat"),
        node("MatMul", "/head/flat fc", "logits"),
    ]
    shape = [1, channels, size, size]
    constants = {name: value.astype(np.float32) for name, value in weights.items()}
    samples = [{"image": rng.normal(size=shape).astype(np.float32)} for _ in range(3)]
    return save_model(path, nodes, {"image": shape}, ["logits"], constants), samples


def nhwc(value):
    return value.transpose(0, 2, 3, 1) if value.ndim == 4 else value


def write_dumps(folder, samples, file_name, sample_folder="sample_{}"):
    """`samples` holds arrays by name. `file_name(index, name)` ends in .npy, .txt or anything for raw bytes."""
    for number, tensors in enumerate(samples):
        for index, (name, value) in enumerate(tensors.items()):
            path = Path(folder) / sample_folder.format(number) / file_name(index, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".npy":
                np.save(path, value)
            elif path.suffix == ".txt":
                np.savetxt(path, np.ravel(value))
            else:
                path.write_bytes(np.ascontiguousarray(value).tobytes())
    return Path(folder)


def anonymous(index, _name):
    return f"blob{index}.raw"


def break_tensor(model, tensor, kind, example, rng):
    """Makes `tensor` wrong in place, so that the layers after it read the wrong values."""
    maker = next(n for n in model.graph.node if tensor in n.output)
    maker.output[list(maker.output).index(tensor)] = healthy = tensor + "_healthy"
    axis = 1 if example.ndim == 4 else example.ndim - 1
    op, operand, attributes = {
        "noise": ("Identity", rng.permutation(example.ravel()).reshape(example.shape), {}),
        "zeros": ("Mul", np.float32(0), {}),
        "gain": ("Mul", np.float32(1.5), {}),
        "channels": ("Gather", np.roll(np.arange(example.shape[axis]), 1), {"axis": axis}),
    }[kind]
    model.graph.initializer.append(numpy_helper.from_array(np.asarray(operand), tensor + "_fault"))
    inputs = [tensor + "_fault"] if kind == "noise" else [healthy, tensor + "_fault"]
    position = list(model.graph.node).index(maker) + 1
    model.graph.node.insert(position, helper.make_node(op, inputs, [tensor], **attributes))
    return model


def rounded_tensors(quantized):
    """For a QDQ model from ONNX Runtime, in execution order: the float model's name for each rounded layer output."""
    makers = {output: n for n in quantized.graph.node for output in n.output}
    names = {}
    for n in quantized.graph.node:
        rounding = makers.get(n.input[0]) if n.op_type == "DequantizeLinear" else None
        if rounding is not None and rounding.input[0] in makers:
            names[n.output[0]] = rounding.input[0].removesuffix("_QuantizeLinear_Input")
    return names


def content(values):
    """Equal for arrays that hold the same values, in any order."""
    return hashlib.sha1(np.sort(values, axis=None).tobytes()).digest()


@dataclass
class Trial:
    """Anonymous NHWC dumps of a quantized model, with a tenth of them missing and one layer broken."""

    folder: Path
    truth: dict  # The reference's tensor, by dump name.
    broken: str
    contents: tuple  # Of the reference's tensors and of the target's, by the reference's names.

    @classmethod
    def make(cls, folder, reference, quantized, samples, kind, seed):
        rng = np.random.default_rng(seed)
        model = onnx.load(quantized)
        names = rounded_tensors(model)
        layers = {n.output[0] for n in model.graph.node if n.op_type in ("Conv", "Gemm", "MatMul")}
        sites = [dq for dq, name in names.items() if {name, name + "_QuantizeLinear_Input"} & layers]
        broken = sites[rng.integers(len(sites))]
        runs = run_model(quantized, samples, every_tensor=True)
        if kind == "file_only":
            for run in runs:
                run[broken] = rng.normal(0, run[broken].std(), run[broken].shape).astype(np.float32)
        else:
            onnx.save(break_tensor(model, broken, kind, runs[0][broken], rng), folder / "broken.onnx")
            runs = run_model(folder / "broken.onnx", samples, every_tensor=True)
        missing = set(rng.choice([dq for dq in names if dq != broken], round(len(names) / 10), replace=False))
        kept = [dq for dq in names if dq not in missing]
        write_dumps(folder / "dumps", [{dq: nhwc(run[dq]) for dq in kept} for run in runs], anonymous)
        expected = run_model(reference, samples[:1], every_tensor=True)[0] | samples[0]
        contents = {n: content(v) for n, v in expected.items()}, {n: content(runs[0][dq]) for dq, n in names.items()}
        return cls(folder / "dumps", {f"blob{i}": names[dq] for i, dq in enumerate(kept)}, names[broken], contents)

    def judge(self, result):
        """The dumps paired rightly, and for those paired wrongly, what they are and were taken for."""
        taken = {row["target"]: row["name"] for row in result["inputs"] + result["tensors"] if row["target"]}
        right = {
            dump
            for dump, name in taken.items()
            if any(side.get(name) == side[self.truth[dump]] for side in self.contents)
        }
        return right, {dump: (self.truth[dump], name) for dump, name in taken.items() if dump not in right}
