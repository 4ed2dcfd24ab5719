"""Makes a stand-in DLC from a float model and its QDQ version."""

import json
import zipfile

import numpy as np
import onnx
from onnx import numpy_helper


def decoded_tensors(reference, qdq):
    """For each quantized tensor of the reference: the QDQ model's dequantized tensor, its scale and its zero point."""
    constants = {t.name: numpy_helper.to_array(t) for t in qdq.graph.initializer}
    known = {name for n in reference.graph.node for name in n.output} | {i.name for i in reference.graph.input}
    found = {}
    for node in qdq.graph.node:
        name = node.output[0].removesuffix("_DequantizeLinear_Output")
        if node.op_type == "DequantizeLinear" and name in known:
            found[name] = node.output[0], constants[node.input[1]], constants[node.input[2]]
    return found


def describe_tensor(name, shape, decoded):
    order = [0, 2, 3, 1] if len(shape) == 4 else list(range(len(shape)))
    tensor = {"source": name, "order": order, "dims": [shape[axis] for axis in order], "type": "Float_32"}
    if decoded:
        source, scale, zero = decoded
        bits = zero.dtype.itemsize * 8
        offset = int(np.iinfo(zero.dtype).min) - int(zero)
        tensor.update(source=source, type=f"uFxp_{bits}", bits=bits, scale=float(scale), offset=offset)
    return tensor


def convert(reference_path, qdq_path, dlc_path):
    """Tensors are channel-last. An op whose result is not quantized is fused into its reader, under its own name."""
    reference = onnx.shape_inference.infer_shapes(onnx.load(reference_path))
    qdq = onnx.load(qdq_path)
    graph = reference.graph
    shapes = {
        value.name: [size.dim_value or 1 for size in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.value_info, *graph.output)
    }
    decoded = decoded_tensors(reference, qdq)
    constants = {t.name for t in graph.initializer}
    inputs = [i.name for i in graph.input if i.name not in constants]
    ops, fused = [], {}
    for node in graph.node:
        op = {"name": node.name, "type": node.op_type, "inputs": [i for i in node.input if i and i not in constants]}
        if op["inputs"] and op["inputs"][0] in fused:
            op = fused.pop(op["inputs"][0])
        if decoded and node.output[0] not in decoded:
            fused[node.output[0]] = op
        else:
            ops.append({**op, "outputs": list(node.output)})
    names = inputs + [name for op in ops for name in op["outputs"]]
    description = {
        "inputs": inputs,
        "outputs": [o.name for o in graph.output],
        "ops": ops,
        "tensors": {name: describe_tensor(name, shapes[name], decoded.get(name)) for name in names},
    }
    with zipfile.ZipFile(dlc_path, "w") as archive:
        archive.writestr("model", qdq.SerializeToString())
        archive.writestr("dlc.metadata", json.dumps(description))
    return dlc_path
