"""Splits a model into subgraphs of TIDL layers, calibrates them and runs them in simulated fixed point."""

from dataclasses import dataclass, field

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

LAYER_TYPES = {
    "Conv": "Convolution",
    "ConvTranspose": "Deconv2D",
    "Gemm": "InnerProduct",
    "MatMul": "InnerProduct",
    "MaxPool": "Pooling",
    "GlobalAveragePool": "Pooling",
    "Add": "EltWise",
    "Relu": "BatchNorm",
    "Elu": "BatchNorm",
    "Concat": "Concat",
    "Reshape": "Reshape",
    "Flatten": "Reshape",
    "Transpose": "Transpose",
    "LSTM": "LSTM",
}


@dataclass
class Layer:
    index: int
    kind: str
    name: str
    tensor: str  # The model's tensor that it holds.
    inputs: list  # Layer indices.
    nodes: list = field(default_factory=list)
    is_float: bool = False
    is_output: bool = False
    shape: tuple = ()  # N, D1, D2, C, H, W.
    dtype: str = "float32"
    scale: float = 1.0  # TI's way round: code = real * scale.
    macs: int = 0
    weights: int = 0


class Compiled:
    """`gain` multiplies a tensor in every build, as an import bug would. `narrow` divides a calibrated range."""

    def __init__(self, model, frames, bits=8, denied=(), gain=None, narrow=None):
        self.model = model
        self.nodes = list(model.graph.node)
        self.bits = bits
        self.gain = gain or {}
        self.constants = {item.name: numpy_helper.to_array(item) for item in model.graph.initializer}
        self.sessions = {}
        self.groups = self.partition(denied)
        self.subgraphs = [self.make_layers([self.nodes[i] for i in group]) for group in self.groups]
        self.calibrate([self.evaluate(frame, quantized=False) for frame in frames], narrow or {})

    def partition(self, denied):
        groups = []
        for index, node in enumerate(self.nodes):
            if node.op_type in LAYER_TYPES and not {node.op_type, node.name} & set(denied):
                if not groups or groups[-1][-1] != index - 1:
                    groups.append([])
                groups[-1].append(index)
        return groups

    def data_inputs(self, node):
        return [name for name in node.input if name and name not in self.constants]

    def border(self, nodes):
        made = [node.output[0] for node in nodes]
        entering = dict.fromkeys(name for node in nodes for name in self.data_inputs(node) if name not in made)
        wanted = {name for node in self.nodes if node not in nodes for name in node.input}
        wanted |= {output.name for output in self.model.graph.output}
        return list(entering), [name for name in made if name in wanted]

    def make_layers(self, nodes):
        layers, holder = [], {}

        def add(kind, name, tensor, inputs, **more):
            layers.append(Layer(len(layers), kind, name, tensor, inputs, **more))
            return layers[-1].index

        entering, leaving = self.border(nodes)
        for name in entering:
            holder[name] = add("DataConvert", name + "_netFormat", name, [add("Data", name, name, [], is_float=True)])
        for node in nodes:
            last, tensor = layers[-1], node.output[0]
            name = tensor + "_netFormat" * (tensor in leaving)
            readers = [other for other in self.nodes if last.tensor in other.input]
            if node.op_type == "Relu" and last.kind in ("Convolution", "InnerProduct", "EltWise") and readers == [node]:
                last.name, last.tensor, holder[tensor] = name, tensor, last.index
                last.nodes.append(node)
            else:
                inputs = [holder[read] for read in self.data_inputs(node)]
                holder[tensor] = add(LAYER_TYPES[node.op_type], name, tensor, inputs, nodes=[node])
        converts = [add("DataConvert", name, name, [holder[name]], is_float=True) for name in leaving]
        for name, convert in zip(leaving, converts, strict=True):
            add("Data", name, name, [convert], is_float=True, is_output=True)
        return layers

    def calibrate(self, runs, narrow):
        for layer in (layer for layers in self.subgraphs for layer in layers):
            values = np.stack([run[layer.tensor] for run in runs])
            layer.shape = (1,) * (7 - values.ndim) + values.shape[1:]
            weights = [
                self.constants[name] for node in layer.nodes[:1] for name in node.input[1:3] if name in self.constants
            ]
            if layer.kind in ("Convolution", "Deconv2D", "InnerProduct", "LSTM"):
                layer.weights = sum(weight.size for weight in weights if weight.ndim > 1)
                channels = layer.shape[3 if "onv" in layer.kind else 5]
                layer.macs = layer.weights * values[0].size // channels
            if self.bits < 32 and not layer.is_float:
                layer.dtype = f"{'int' if values.min() < 0 else 'uint'}{self.bits}"
                reach = max(float(np.abs(values).max()), 1e-6) / narrow.get(layer.tensor, 1)
                layer.scale = round(np.iinfo(layer.dtype).max / reach, 6)

    def run_node(self, node, values, quantized):
        feed = {name: values.get(name, self.constants.get(name)) for name in node.input if name}
        if quantized:
            for name in (name for name in feed if name in self.constants and feed[name].ndim > 1):
                step = np.abs(feed[name]).max() / (2 ** (self.bits - 1) - 1)
                feed[name] = (np.round(feed[name] / step) * step).astype(np.float32)
        if node.output[0] not in self.sessions:
            inputs = [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), None)
                for name, value in feed.items()
            ]
            graph = helper.make_graph([node], "node", inputs, [onnx.ValueInfoProto(name=node.output[0])])
            single = helper.make_model(graph, opset_imports=self.model.opset_import, ir_version=8)
            options = ort.SessionOptions()
            options.intra_op_num_threads = 1
            self.sessions[node.output[0]] = ort.InferenceSession(single.SerializeToString(), options)
        return self.sessions[node.output[0]].run(None, feed)[0] * np.float32(self.gain.get(node.output[0], 1))

    def evaluate(self, frame, quantized, traces=None):
        """Every tensor by name. `traces` receives each layer's real values, by subgraph and layer index."""
        values, traces = dict(frame), {} if traces is None else traces
        starts = {group[0]: number for number, group in enumerate(self.groups)}
        offloaded = {index for group in self.groups for index in group}
        for index, node in enumerate(self.nodes):
            if index in starts:
                self.run_subgraph(starts[index], values, quantized and self.bits < 32, traces)
            elif index not in offloaded:
                values[node.output[0]] = self.run_node(node, values, False)
        return values

    def run_subgraph(self, number, values, quantized, traces):
        for layer in self.subgraphs[number]:
            for node in layer.nodes:
                values[node.output[0]] = self.run_node(node, values, quantized)
            if quantized and not layer.is_float:
                values[layer.tensor] = (codes(layer, values[layer.tensor]) / layer.scale).astype(np.float32)
            if not layer.is_output:
                traces[number, layer.index] = values[layer.tensor]


def codes(layer, real):
    limits = np.iinfo(layer.dtype)
    return np.clip(np.round(real * layer.scale), limits.min, limits.max).astype(layer.dtype)
