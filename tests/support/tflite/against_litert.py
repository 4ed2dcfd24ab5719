"""Holds layerscope's reading of .tflite files to LiteRT. It runs in an environment that has ai-edge-litert.

    python against_litert.py BINARY MODEL...

It prints JSON. For each model, `operators` has each operator's worst error on LiteRT's own inputs to it, in steps
where it gives codes and else in dB, and `outputs_db` has the worst output of the whole model.
"""

import copy
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

TYPES = {number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()}
EQUAL_DB = 200


def run_litert(path):
    """Every tensor, for random inputs."""
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(str(path), experimental_preserve_all_tensors=True, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    rng = np.random.default_rng(0)
    for port in interpreter.get_input_details():
        kind = np.dtype(port["dtype"])
        if kind.kind == "f":
            values = rng.uniform(-1, 1, port["shape"])
        else:
            values = rng.integers(
                *((np.iinfo(kind).min, np.iinfo(kind).max) if kind.itemsize < 4 else (0, 2)), port["shape"]
            )
        interpreter.set_tensor(port["index"], values.astype(kind))
    interpreter.invoke()

    return interpreter.get_tensor


def step_of(tensor):
    stated = tensor.quantization
    is_codes = (
        tensor.type != schema.TensorType.FLOAT32
        and stated is not None
        and stated.scale is not None
        and len(stated.scale)
    )
    return (float(stated.scale[0]), int(stated.zeroPoint[0])) if is_codes else (0, 0)


def real(tensor, values):
    scale, zero_point = step_of(tensor)
    return ((values.astype(np.float64) - zero_point) * scale).astype(np.float32) if scale else values


def run_layerscope(binary, model, inputs):
    """The outputs' real values, by tensor index."""
    graph = model.subgraphs[0]
    model.signatureDefs = None
    for index, tensor in enumerate(graph.tensors):
        tensor.name = f"t{index}"
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.tflite").write_bytes(builder.Output())
        np.savez(folder / "sample.npz", **{f"t{index}": values for index, values in inputs.items()})
        command = [binary, "dump", "model.tflite", "--input", "sample.npz", "-o", "dumps"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        files = {
            entry["name"]: entry["file"]
            for entry in json.loads((folder / "dumps/manifest.json").read_text())["tensors"]
        }
        return {
            int(index): np.load(folder / "dumps/0" / files[f"t{index}"])
            for index in graph.outputs
            if f"t{index}" in files
        }


def decibels(wanted, found):
    if wanted.shape != found.shape:
        return -EQUAL_DB
    noise, signal = np.sum((np.float64(found) - np.float64(wanted)) ** 2), np.sum(np.float64(wanted) ** 2)
    return (
        float(np.clip(np.nan_to_num(10 * np.log10((signal + 1e-60) / noise), nan=-EQUAL_DB), -EQUAL_DB, EQUAL_DB))
        if noise
        else EQUAL_DB
    )


def cut_apart(model, value_of):
    """Makes each operator read inputs of the model, which get LiteRT's values. Sizes and spectra stay connected."""
    graph = model.subgraphs[0]
    live, copies, outputs = set(graph.inputs), {}, []
    used = {*graph.outputs, *(index for operator in graph.operators for index in operator.inputs)}
    for operator in graph.operators:
        is_state = TYPES[code_of(model, operator)] == "READ_VARIABLE"
        if live.isdisjoint(operator.inputs) and not is_state:
            continue
        operator.inputs = list(operator.inputs)
        for slot, index in enumerate(operator.inputs):
            if (
                index in live
                and index not in graph.inputs
                and value_of(index).dtype.name in ("float32", "int8", "uint8", "int16")
            ):
                if index not in copies:
                    graph.tensors.append(copy.copy(graph.tensors[index]))
                    copies[index] = len(graph.tensors) - 1
                    graph.tensors[-1].shape, graph.tensors[-1].shapeSignature = list(value_of(index).shape), None
                operator.inputs[slot] = copies[index]
        live.update(operator.outputs)
        outputs += [
            (operator, index) for index in operator.outputs if index in used and value_of(index).dtype.kind != "c"
        ]
    sources = {index: index for index in graph.inputs} | {made: index for index, made in copies.items()}
    graph.inputs, graph.outputs = list(sources), [index for _, index in outputs]
    return {made: real(graph.tensors[index], value_of(index)) for made, index in sources.items()}, outputs


def code_of(model, operator):
    code = model.operatorCodes[operator.opcodeIndex]
    return max(code.builtinCode, code.deprecatedBuiltinCode)


def compare(binary, path):
    value_of = run_litert(path)
    model = schema.ModelT.InitFromPackedBuf(Path(path).read_bytes(), 0)
    graph = model.subgraphs[0]

    def wanted(index):
        return real(graph.tensors[index], value_of(index))

    found = run_layerscope(binary, model, {index: wanted(index) for index in graph.inputs})
    report = {"outputs_db": min(decibels(wanted(index), found[index]) for index in found), "operators": []}
    inputs, outputs = cut_apart(model, value_of)
    found = run_layerscope(binary, model, inputs)
    for operator, index in outputs:
        if index not in found:  # A constant here, such as a RANK.
            continue
        row = {"type": TYPES[code_of(model, operator)], "tensor": int(index), "dtype": value_of(index).dtype.name}
        step = step_of(graph.tensors[index])[0]
        if step and found[index].shape == wanted(index).shape:
            row["steps"] = round(float(np.abs(found[index] - wanted(index)).max() / step))
        else:
            row["db"] = decibels(wanted(index), found[index])
        report["operators"].append(row)
    return report


if __name__ == "__main__":
    reports = {}
    for path in sys.argv[2:]:
        try:
            reports[path] = compare(sys.argv[1], path)
        except (RuntimeError, ValueError) as error:
            reports[path] = {"error": str(error)}
    print(json.dumps(reports))
