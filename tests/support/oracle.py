"""Small ONNX models, and what stock ONNX Runtime and NumPy in float64 say about them."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

ort.set_default_logger_severity(3)


def node(op, inputs, outputs, **attributes):
    """`node("Conv", "x w", "y", pads=[1] * 4)`, named after its first output."""
    inputs, outputs = (names.split() if isinstance(names, str) else names for names in (inputs, outputs))
    attributes.setdefault("name", f"{op}_{outputs[0]}")
    return helper.make_node(op, inputs, outputs, **attributes)


def save_model(path, nodes, inputs, outputs, constants=None, opset=17):
    """`inputs` maps a name to a shape or to (NumPy type, shape). Outputs are names, left untyped."""

    def declare(name, spec):
        dtype, shape = spec if isinstance(spec, tuple) and isinstance(spec[-1], list) else (np.float32, spec)
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    graph = helper.make_graph(
        nodes,
        "test",
        [declare(name, spec) for name, spec in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(d, 1) for d in {n.domain for n in nodes} if d)]
    model = onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=opsets, ir_version=10))
    onnx.save(model, path)
    return Path(path)


def kernels_saturate(folder):
    """Whether stock ONNX Runtime's uint8 x int8 products lose part of their sums on this CPU."""
    weights, inputs = np.full((64, 16), 127, np.int8), np.full((4, 64), 255, np.uint8)
    nodes = [node("MatMulInteger", "x w", "y")]
    model = save_model(Path(folder) / "probe.onnx", nodes, {"x": (np.uint8, [4, 64])}, ["y"], {"w": weights})
    return bool(np.any(ort.InferenceSession(model).run(None, {"x": inputs})[0] != inputs.astype(int) @ weights))


def save_samples(folder, samples):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for index, sample in enumerate(samples):
        np.savez(folder / f"{index:03}.npz", **sample)
    return folder


def load_samples(folder):
    return [dict(np.load(path)) for path in sorted(Path(folder).glob("*.npz"))]


def run_model(path, samples, every_tensor=False):
    """For each sample, the outputs (or every node's outputs) by name, with optimisations off."""
    model = path if isinstance(path, onnx.ModelProto) else onnx.load(path)
    if every_tensor:
        listed = {output.name for output in model.graph.output} | {""}
        names = [name for n in model.graph.node for name in n.output if name not in listed]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(None, sample))) for sample in samples]


def sqnr_db(reference, target):
    """Pooled over two lists of arrays."""
    r, t = (np.concatenate([np.ravel(a) for a in side]).astype(np.float64) for side in (reference, target))
    with np.errstate(divide="ignore"):  # Equal values give infinity.
        return float(10 * np.log10(np.sum(r * r) / np.sum((t - r) ** 2)))


def quantize_static(source, destination, samples, **options):
    """ONNX Runtime's own quantizer, with uint8 activations unless told otherwise."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        remaining = iter(samples)

        def get_next(self):
            return next(self.remaining, None)

    options.setdefault("activation_type", quantization.QuantType.QUInt8)
    quantization.quantize_static(source, destination, Reader(), **options)
    return Path(destination)


def run_exactly(path, samples):
    """The first output for each sample, with int8 weights made uint8 so that no integer kernel can saturate."""
    model = onnx.load(path)
    for constant in model.graph.initializer:
        if constant.data_type == onnx.TensorProto.INT8:
            shifted = (numpy_helper.to_array(constant).astype(np.int16) + 128).astype(np.uint8)
            constant.CopyFrom(numpy_helper.from_array(shifted, constant.name))
            for listed in (*model.graph.input, *model.graph.value_info):
                if listed.name == constant.name:
                    listed.type.tensor_type.elem_type = onnx.TensorProto.UINT8
    return [next(iter(outputs.values())) for outputs in run_model(model, samples)]


def run_in_true_float16(path, samples):
    """The first output for each sample from ONNX's NumPy evaluator, which rounds after every node."""
    from onnx.reference import ReferenceEvaluator

    model = onnx.load(path)
    known = {"", *(value.name for value in [*model.graph.input, *model.graph.initializer])}
    waiting, ordered = list(model.graph.node), []
    while waiting:  # Converters leave their Casts out of order.
        ordered.append(waiting.pop(next(i for i, n in enumerate(waiting) if known.issuperset(n.input))))
        known.update(ordered[-1].output)
    graph = helper.make_graph(ordered, "sorted", model.graph.input, model.graph.output, model.graph.initializer)
    evaluator = ReferenceEvaluator(helper.make_model(graph, opset_imports=model.opset_import))
    return [evaluator.run(None, sample)[0] for sample in samples]
