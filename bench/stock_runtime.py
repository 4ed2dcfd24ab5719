"""What stock ONNX Runtime, with optimisations off, and plain NumPy say about a quantized model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper
from onnxruntime import quantization

Sample = dict[str, Any]
Outputs = list[list[Any]]
PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
DATA_MOVERS = ("Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Identity", "MaxPool", "Resize", "Slice")

ort.set_default_logger_severity(3)


def load_samples(folder: Path) -> list[Sample]:
    return [dict(np.load(path)) for path in sorted(folder.glob("*.npz"))]


def run(model: Any, samples: Sequence[Sample]) -> Outputs:
    """`model` is a path or a ModelProto."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(str(model) if isinstance(model, Path) else model.SerializeToString(), options)
    return [session.run(None, sample) for sample in samples]


def noise_ratios(reference: Outputs, target: Outputs) -> list[float]:
    ratios = []
    for index in range(len(reference[0])):
        r, t = (np.concatenate([s[index].ravel() for s in side]).astype(np.float64) for side in (reference, target))
        ratios.append(max(float(np.sum((r - t) ** 2) / np.sum(r * r)), 1e-20))
    return ratios


def mean_db(reference: Outputs, target: Outputs) -> float:
    """The SQNR of the outputs, each weighing the same."""
    return float(-10 * np.log10(np.mean(noise_ratios(reference, target))))


def worst_db(reference: Outputs, target: Outputs) -> float:
    return float(-10 * np.log10(max(noise_ratios(reference, target))))


def quantize_static(source: Path, destination: Path, samples: Sequence[Sample], **options: Any) -> Path:
    remaining = iter(samples)
    reader = type("Reader", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(remaining, None)})()
    quantization.quantize_static(source, destination, reader, activation_type=quantization.QuantType.QUInt8, **options)
    return destination


def code_types(model: Any) -> list[Any]:
    """The type of every QuantizeLinear's and DequantizeLinear's zero point."""
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes = (n for n in model.graph.node if n.op_type.endswith("uantizeLinear") and len(n.input) > 2)
    return [numpy_helper.to_array(constants[n.input[2]]).dtype for n in nodes]


def int8_mac_share(path: Path, sample: Sample) -> float:
    """Of the MACs, those whose two operands both come from 8-bit codes."""
    model = onnx.load(path)
    producers = {output: n for n in model.graph.node for output in n.output}
    products = [n for n in model.graph.node if n.op_type in PRODUCTS]

    def codes_behind(name: str) -> str | None:
        while name in producers and producers[name].op_type in DATA_MOVERS:
            name = producers[name].input[0]
        is_decoded = name in producers and producers[name].op_type == "DequantizeLinear"
        return str(producers[name].input[0]) if is_decoded else None

    operands = {name for n in products for name in n.input[:2]}
    names = sorted(
        operands | {n.output[0] for n in products} | {codes for codes in map(codes_behind, operands) if codes}
    )
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = dict(zip(names, run(model, [sample])[0]))
    total = narrow = 0
    for n in products:
        data, weights, result = values[n.input[0]], values[n.input[1]], values[n.output[0]]
        depth = weights[0].size if n.op_type.startswith("Conv") else data.shape[-1]
        macs = (data.size if n.op_type == "ConvTranspose" else result.size) * depth
        total += macs
        codes = [codes_behind(name) for name in n.input[:2]]
        narrow += macs * all(name is not None and values[name].itemsize == 1 for name in codes)
    return narrow / total
