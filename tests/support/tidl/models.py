"""Small models with random weights, in the shapes that TI's examples have."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class Builder:
    """Names nodes and tensors as PyTorch's exporter does."""

    def __init__(self):
        self.nodes, self.constants, self.random = [], [], np.random.default_rng(7)

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        return self.constant((self.random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32))

    def add(self, scope, op, *inputs, **attributes):
        name = f"/{scope}/{op}"
        self.nodes.append(helper.make_node(op, inputs, [f"{name}_output_0"], name, **attributes))
        return self.nodes[-1].output[0]

    def conv_relu(self, scope, x, inputs, outputs, kernel=(3, 3), **attributes):
        weights, bias = self.weights(outputs, inputs, *kernel), self.constant(np.full(outputs, 0.1, np.float32))
        return self.add(scope, "Relu", self.add(scope, "Conv", x, weights, bias, **attributes))

    def model(self, input_shape, output_shape):
        self.nodes[-1].output[0] = "output"
        inputs = [helper.make_tensor_value_info("input", TensorProto.FLOAT, input_shape)]
        outputs = [helper.make_tensor_value_info("output", TensorProto.FLOAT, output_shape)]
        graph = helper.make_graph(self.nodes, "model", inputs, outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def classifier(shape=(1, 3, 12, 20)):
    """TIDL refuses its Softsign and its Softmax, which leaves two subgraphs. Its last feature map is 3x5 by default."""
    b = Builder()
    first = b.conv_relu("stem", "input", shape[1], 8, pads=[1] * 4, strides=[2, 2])
    x = b.add("block", "Add", b.conv_relu("block", first, 8, 8, pads=[1] * 4), first)
    x = b.add("gate", "Softsign", x)
    x = b.add("neck", "MaxPool", b.conv_relu("neck", x, 8, 16, pads=[1] * 4), kernel_shape=[2, 2], strides=[2, 2])
    x = b.add("head", "Flatten", b.add("head", "GlobalAveragePool", b.conv_relu("head", x, 16, 24, kernel=(1, 1))))
    b.add("head", "Softmax", b.add("head", "Gemm", x, b.weights(40, 24), transB=1))
    return b.model(shape, [1, 40])


def gcrn():
    """Convolutions around an LSTM, from a spectrum to a spectrum."""
    b = Builder()
    x = "input"
    for scope, inputs, outputs in (("encoder1", 2, 4), ("encoder2", 4, 2)):
        x = b.add(scope, "Elu", b.add(scope, "Conv", x, b.weights(outputs, inputs, 1, 3), strides=[1, 2]))
    steps = b.add("pack", "Reshape", b.add("pack", "Transpose", x, perm=[2, 0, 1, 3]), b.constant([401, 1, 78]))
    steps = b.add(
        "lstm",
        "LSTM",
        steps,
        *(b.constant((b.random.standard_normal((1, 312, 78)) / 9).astype(np.float32)) for _ in "WR"),
        hidden_size=78,
    )
    steps = b.add(
        "unpack", "Transpose", b.add("unpack", "Reshape", steps, b.constant([401, 1, 2, 39])), perm=[1, 2, 0, 3]
    )
    x = b.add("skip", "Concat", steps, x, axis=1)
    x = b.add("decoder2", "ConvTranspose", x, b.weights(4, 4, 1, 3), strides=[1, 2], output_padding=[0, 1])
    b.add("decoder1", "ConvTranspose", b.add("decoder2", "Elu", x), b.weights(4, 2, 1, 3), strides=[1, 2])
    return b.model([1, 2, 401, 161], [1, 2, 401, 161])


def pointwise(shape):
    """One 1x1 convolution, for any input of four axes."""
    b = Builder()
    b.conv_relu("only", "input", shape[1], 2, kernel=(1, 1))
    return b.model(shape, [1, 2, *shape[2:]])
