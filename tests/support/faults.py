"""Float models, their quantized twins and stand-in devices, each of which can be given a fault."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from support.oracle import node, run_model, save_model, save_samples
from support.product import inspect

FAULT_CAUSES = {"mismatch", "overflow", "input"}


def normal(seed, *shape, scale=1.0):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(np.float32)


def encoding_for(values, levels=256):
    """(scale, zero point) of unsigned codes that cover the values and zero."""
    low, high = min(float(np.min(values)), 0), max(float(np.max(values)), 0)
    scale = (high - low) / (levels - 1)
    return scale, round(-low / scale)


def rounded(values, scale, zero, levels=256):
    return ((np.clip(np.rint(values / scale) + zero, 0, levels - 1) - zero) * np.float32(scale)).astype(np.float32)


def weight_codes(weight, bits=8):
    """Symmetric codes, and a scale for each entry of axis 0."""
    scale = np.abs(weight).reshape(len(weight), -1).max(1) / (2 ** (bits - 1) - 1)
    return np.rint(weight / scale.reshape(-1, *[1] * (weight.ndim - 1))).astype(np.int8), scale.astype(np.float32)


def rounded_weight(weight, bits=8):
    codes, scale = weight_codes(weight, bits)
    return codes * scale.reshape(-1, *[1] * (weight.ndim - 1))


class Net:
    """A float model with its samples, saved under `folder`."""

    def __init__(self, folder, nodes, samples, outputs, constants=None):
        self.folder, self.nodes, self.samples, self.outputs = Path(folder), nodes, samples, outputs
        self.constants = constants or {}
        self.inputs = {name: (value.dtype, list(value.shape)) for name, value in samples[0].items()}
        self.folder.mkdir(exist_ok=True)
        self.model = save_model(self.folder / "float.onnx", nodes, self.inputs, outputs, self.constants, opset=21)
        self.sample_folder = save_samples(self.folder / "samples", samples)
        self.values = [{**s, **v} for s, v in zip(samples, run_model(self.model, samples, every_tensor=True))]

    def calibrate(self, names=None):
        """An 8-bit encoding for each of the tensors, or for all."""
        return {name: encoding_for([values[name] for values in self.values]) for name in names or self.values[0]}

    def quantized(self, encodings, weights=None, read_back=None, nodes=None, name="int8.onnx"):
        """A QDQ twin. Encodings are (scale, zero point); weights are (codes, scales along axis 0)."""
        constants, made, renamed = dict(self.constants), [], {}

        def parameters(prefix, scale, zero):
            constants[f"{prefix}_scale"] = np.float32(scale)
            constants[f"{prefix}_zero"] = zero if isinstance(zero, np.generic) else np.uint8(zero)
            return [f"{prefix}_scale", f"{prefix}_zero"]

        def round_trip(source, tensor, result):
            reading = (read_back or {}).get(tensor, encodings[tensor])
            made.append(node("QuantizeLinear", [source, *parameters(f"{tensor}_q", *encodings[tensor])], f"{tensor}_q"))
            made.append(node("DequantizeLinear", [f"{tensor}_q", *parameters(f"{tensor}_dq", *reading)], result))

        for weight, (codes, scale) in (weights or {}).items():
            del constants[weight]
            constants[f"{weight}_codes"], constants[f"{weight}_scale"] = codes, np.asarray(scale, np.float32)
            constants[f"{weight}_zero"] = np.zeros(np.shape(scale), codes.dtype)
            made.append(node("DequantizeLinear", f"{weight}_codes {weight}_scale {weight}_zero", weight, axis=0))
        for tensor in self.inputs.keys() & encodings.keys():
            renamed[tensor] = f"{tensor}_dq"
            round_trip(tensor, tensor, renamed[tensor])
        for original in nodes or self.nodes:
            copy = onnx.NodeProto.FromString(original.SerializeToString())
            copy.input[:] = [renamed.get(read, read) for read in copy.input]
            made.append(copy)
            if (tensor := copy.output[0]) in encodings:
                copy.output[0] = f"{tensor}_raw"
                round_trip(copy.output[0], tensor, tensor)
        return save_model(self.folder / name, made, self.inputs, self.outputs, constants, opset=21)

    def run_device(self, change=None, encodings=None, constants=None):
        """Each sample's tensors from a device that computes `change[name](value, all values)` in place of a tensor."""
        constants = {**self.constants, **(constants or {})}
        sessions, results = {}, []
        for index, sample in enumerate(self.samples):
            values = {"sample": index}

            def keep(name, value, values=values):
                value = change[name](value, values) if name in (change or {}) else value
                values[name] = rounded(value, *encodings[name]) if name in (encodings or {}) else value

            for name, value in sample.items():
                keep(name, value)
            for step in self.nodes:
                feeds = {read: np.ascontiguousarray(values[read]) for read in step.input if read in values}
                if step.name not in sessions:
                    sessions[step.name] = _session_for(step, feeds, constants)
                for name, value in zip(step.output, sessions[step.name].run(None, feeds)):
                    keep(name, value)
            del values["sample"]
            results.append(values)
        return results

    def dumps(self, results, only=None, name="dumps"):
        for index, values in enumerate(results):
            (self.folder / name / str(index)).mkdir(parents=True)
            for tensor in only or values:
                np.save(self.folder / name / str(index) / f"{tensor}.npy", values[tensor])
        return self.folder / name

    def inspect(self, *arguments):
        return inspect(self.folder / "out", self.model, *arguments, "--input", self.sample_folder, "--no-timing")


def _session_for(step, feeds, constants):
    inputs = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(v.dtype), None) for n, v in feeds.items()
    ]
    weights = [numpy_helper.from_array(np.asarray(constants[n]), n) for n in step.input if n in constants]
    graph = helper.make_graph([step], "step", inputs, [onnx.ValueInfoProto(name=n) for n in step.output], weights)
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return ort.InferenceSession(model.SerializeToString(), options)


def conv(source, result):
    return node("Conv", f"{source} {result}_w {result}_b", result, pads=[1] * 4)


def conv_constants(seed, result, inputs, outputs):
    return {
        f"{result}_w": normal(seed, outputs, inputs, 3, 3, scale=(9 * inputs) ** -0.5),
        f"{result}_b": normal(seed + 100, outputs, scale=0.2),
    }


def small_cnn(folder, samples=6):
    """x -> Conv a -> Relu ra -> Conv b -> Relu rb -> Conv y, on images in 0..1."""
    nodes = [conv("x", "a"), node("Relu", "a", "ra"), conv("ra", "b"), node("Relu", "b", "rb"), conv("rb", "y")]
    constants = conv_constants(1, "a", 3, 8) | conv_constants(2, "b", 8, 8) | conv_constants(3, "y", 8, 8)
    images = np.random.default_rng(0).random((samples, 1, 3, 12, 12), np.float32)
    return Net(folder, nodes, [{"x": image} for image in images], ["y"], constants)


def findings(result):
    """Without `runtime`, which depends on the CPU that the tests run on."""
    return [finding for finding in result["findings"] if finding["cause"] != "runtime"]


def faults(result):
    return [(finding["cause"], finding["tensor"]) for finding in findings(result) if finding["cause"] in FAULT_CAUSES]


def first(result, cause, tensor):
    """The leading finding, which must have this cause and tensor."""
    found = findings(result)
    assert [(finding["cause"], finding["tensor"]) for finding in found[:1]] == [(cause, tensor)], found
    return found[0]
