"""Writes a chain of int8 Conv + Relu layers as a .tflite file, which spares the test a converter and TensorFlow."""

import sys

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

HEIGHT, WIDTH = 12, 10


def make(kind, **members):
    made = getattr(schema, f"{kind}T")()
    vars(made).update(members)
    return made


def add_tensor(shape, scale, zero_point=0, data=None):
    buffers.append(make("Buffer", data=None if data is None else np.frombuffer(data.tobytes(), np.uint8)))
    dtype = schema.TensorType.INT32 if len(shape) == 1 else schema.TensorType.INT8
    encoding = make("QuantizationParameters", scale=[scale], zeroPoint=[zero_point])
    name = f"model/tensor_{len(tensors)}"
    tensors.append(make("Tensor", name=name, shape=shape, type=dtype, buffer=len(buffers) - 1, quantization=encoding))
    return len(tensors) - 1


parts = np.load(sys.argv[1])
buffers, tensors, operators = [make("Buffer")], [], []
scale = 1 / 127
last = add_tensor([1, HEIGHT, WIDTH, 3], scale)
for index, peak in enumerate(parts["peaks"]):
    weights = parts[f"w{index}"].transpose(0, 2, 3, 1)
    step = np.abs(weights).max() / 127
    kernel = add_tensor(list(weights.shape), step, data=np.round(weights / step).astype(np.int8))
    bias = add_tensor([len(weights)], scale * step, data=np.zeros(len(weights), np.int32))
    scale = peak / 255
    inputs, last = [last, kernel, bias], add_tensor([1, HEIGHT, WIDTH, len(weights)], scale, -128)
    options = make("Conv2DOptions", strideW=1, strideH=1, fusedActivationFunction=schema.ActivationFunctionType.RELU)
    kind = schema.BuiltinOptions.Conv2DOptions
    operators.append(make("Operator", inputs=inputs, outputs=[last], builtinOptionsType=kind, builtinOptions=options))

conv = schema.BuiltinOperator.CONV_2D
code = make("OperatorCode", builtinCode=conv, deprecatedBuiltinCode=conv, version=3)
graph = make("SubGraph", tensors=tensors, inputs=[0], outputs=[last], operators=operators)
builder = flatbuffers.Builder()
builder.Finish(
    make("Model", version=3, operatorCodes=[code], subgraphs=[graph], buffers=buffers).Pack(builder), b"TFL3"
)
with open(sys.argv[2], "wb") as file:
    file.write(builder.Output())
