"""Trains the bundled example, a small CNN for scikit-learn's 8x8 digits, and writes it beside this script.

The digits are the UCI "Optical Recognition of Handwritten Digits" set by E. Alpaydin and C. Kaynak (CC BY 4.0).
Needs numpy, scikit-learn, onnx and onnxruntime.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnxruntime import quantization
from sklearn.datasets import load_digits

Array = NDArray[Any]
Parameters = dict[str, Array]

HERE = Path(__file__).parent
CONVOLUTIONS = {"conv1": (1, 8), "conv2": (8, 16), "conv3": (16, 16)}
HELD_OUT, BUNDLED, EPOCHS, BATCH = 297, 64, 12, 50


def windows(x: Array) -> Array:
    """The 3x3 neighbourhood of every pixel: N, C, H, W, 3, 3."""
    return sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), axis=(2, 3))  # type: ignore[call-overload,no-any-return,unused-ignore]


def forward(parameters: Parameters, images: Array) -> tuple[list[Array], Array, Array]:
    """The input and each Relu's output, the pooled features, and the class scores."""
    maps = [images]
    for name in CONVOLUTIONS:
        sums = np.einsum("nchwij,ocij->nohw", windows(maps[-1]), parameters[f"{name}.weight"], optimize=True)
        maps.append(np.maximum(sums + parameters[f"{name}.bias"][:, None, None], 0))
    features = maps[-1].reshape(-1, 16, 4, 2, 4, 2).mean(axis=(3, 5)).reshape(len(images), -1)
    return maps, features, features @ parameters["classify.weight"].T + parameters["classify.bias"]


def gradients(parameters: Parameters, images: Array, labels: Array) -> Parameters:
    """Of the mean cross-entropy."""
    maps, features, scores = forward(parameters, images)
    error = np.exp(scores - scores.max(axis=1, keepdims=True))
    error = (error / error.sum(axis=1, keepdims=True) - np.eye(10)[labels]) / len(labels)
    found = {"classify.weight": error.T @ features, "classify.bias": error.sum(axis=0)}
    error = (error @ parameters["classify.weight"]).reshape(-1, 16, 4, 4).repeat(2, axis=2).repeat(2, axis=3) / 4
    for index, name in reversed(list(enumerate(CONVOLUTIONS))):
        error = error * (maps[index + 1] > 0)
        found[f"{name}.weight"] = np.einsum("nchwij,nohw->ocij", windows(maps[index]), error, optimize=True)
        found[f"{name}.bias"] = error.sum(axis=(0, 2, 3))
        flipped = parameters[f"{name}.weight"][:, :, ::-1, ::-1]
        error = np.einsum("nohwij,ocij->nchw", windows(error), flipped, optimize=True)
    return found


def train(images: Array, labels: Array, rng: np.random.Generator) -> Parameters:
    shapes: dict[str, tuple[int, ...]] = {name: (out, into, 3, 3) for name, (into, out) in CONVOLUTIONS.items()}
    parameters: Parameters = {}
    for name, shape in {**shapes, "classify": (10, 256)}.items():
        parameters[f"{name}.weight"] = rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        parameters[f"{name}.bias"] = np.zeros(shape[0])
    momentum = {name: np.zeros_like(value) for name, value in parameters.items()}
    for _ in range(EPOCHS):
        for batch in rng.permutation(len(images)).reshape(-1, BATCH):
            for name, gradient in gradients(parameters, images[batch], labels[batch]).items():
                momentum[name] = 0.9 * momentum[name] + gradient
                parameters[name] -= 0.03 * momentum[name]
    return parameters


def export(parameters: Parameters, path: Path) -> None:
    nodes, x = [], "image"
    for name in CONVOLUTIONS:
        inputs = [x, f"{name}.weight", f"{name}.bias"]
        nodes.append(helper.make_node("Conv", inputs, [f"{name}/sums"], f"{name}/Conv", pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [f"{name}/sums"], [x := name], f"{name}/Relu"))
    nodes += [
        helper.make_node("AveragePool", [x], ["pooled"], "pool", kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Flatten", ["pooled"], ["features"], "flatten"),
        helper.make_node("Gemm", ["features", "classify.weight", "classify.bias"], ["scores"], "classify", transB=1),
    ]
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 1, 8, 8])],
        [helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, [1, 10])],
        [numpy_helper.from_array(value.astype(np.float32), name) for name, value in parameters.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, images: Array) -> None:
        self.feeds = ({"image": image[None]} for image in images)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.feeds, None)


def quantize(name: str, images: Array, overrides: dict[str, Any]) -> None:
    quantization.quantize_static(
        HERE / "float.onnx",
        HERE / name,
        Calibration(images),
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QUInt8,  # Signed weights saturate in some CPUs' kernels.
        extra_options={"TensorQuantOverrides": overrides},
    )


def main() -> None:
    rng = np.random.default_rng(0)
    digits = load_digits()
    order = rng.permutation(len(digits.target))
    images, labels = (digits.images[order, None] / 16).astype(np.float32), digits.target[order]
    parameters = train(images[HELD_OUT:], labels[HELD_OUT:], rng)
    maps, _, scores = forward(parameters, images[:HELD_OUT])
    print(f"top-1 accuracy on {HELD_OUT} held-out digits: {np.mean(scores.argmax(axis=1) == labels[:HELD_OUT]):.1%}")

    export(parameters, HERE / "float.onnx")
    quantize("int8.onnx", images[HELD_OUT:], {})
    # A twin with one fault to find: conv2's range is a quarter of what it needs.
    narrow = {"scale": np.array(maps[2].max() / 4 / 255, np.float32), "zero_point": np.array(0, np.uint8)}
    quantize("int8-faulty.onnx", images[HELD_OUT:], {"conv2": [narrow]})
    np.save(HERE / "inputs.npy", images[:BUNDLED])
    np.savetxt(HERE / "labels.txt", labels[:BUNDLED], fmt="%d")


if __name__ == "__main__":
    main()
