"""ResNet-18 and MobileNetV2 at 224x224 with generated weights, each with a per-channel QDQ twin and samples."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import quantization

from bench.common import CACHE

SAMPLES = 64


class Builder:
    """Appends nodes to a graph, and names each result after its operator."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value, np.float32), f"w{len(self.constants)}"))
        return str(self.constants[-1].name)

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def parameters(self, shape: tuple[int, ...], gain: float) -> tuple[str, str]:
        spread = np.sqrt(gain / np.prod(shape[1:]))
        return self.constant(self.rng.normal(0, spread, shape)), self.constant(self.rng.normal(0, 0.05, shape[0]))

    def conv(
        self, x: str, inputs: int, outputs: int, size: int, stride: int = 1, group: int = 1, gain: float = 2
    ) -> str:
        weights = self.parameters((outputs, inputs // group, size, size), gain)
        return self.add(
            "Conv", x, *weights, kernel_shape=[size] * 2, pads=[size // 2] * 4, strides=[stride] * 2, group=group
        )

    def classifier(self, x: str, features: int) -> str:
        pooled = self.add("Flatten", self.add("GlobalAveragePool", x))
        return self.add("Gemm", pooled, *self.parameters((1000, features), 1), transB=1)

    def save(self, path: Path, shape: list[int], output: str) -> None:
        ports = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)], [onnx.ValueInfoProto(name=output)]
        graph = helper.make_graph(self.nodes, path.stem, *ports, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
        onnx.save(onnx.shape_inference.infer_shapes(model), path)


def resnet18(net: Builder) -> str:
    x = net.add("Relu", net.conv("x", 3, 64, 7, 2))
    x, width = net.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for channels, stride in [(64, 1), (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), (512, 1)]:
        branch = net.conv(net.add("Relu", net.conv(x, width, channels, 3, stride)), channels, channels, 3, gain=0.5)
        shortcut = x if stride == 1 else net.conv(x, width, channels, 1, stride, gain=1)
        x, width = net.add("Relu", net.add("Add", branch, shortcut)), channels
    return net.classifier(x, width)


def mobilenet_v2(net: Builder) -> str:
    bounds = net.constant(0), net.constant(6)
    x, width = net.add("Clip", net.conv("x", 3, 32, 3, 2), *bounds), 32
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    for expansion, channels, repeats, first_stride in stages:
        for stride in [first_stride] + [1] * (repeats - 1):
            hidden = width * expansion
            y = x if expansion == 1 else net.add("Clip", net.conv(x, width, hidden, 1), *bounds)
            y = net.add("Clip", net.conv(y, hidden, hidden, 3, stride, group=hidden), *bounds)
            y = net.conv(y, hidden, channels, 1, gain=1)
            x, width = net.add("Add", x, y) if stride == 1 and width == channels else y, channels
    return net.classifier(net.add("Clip", net.conv(x, width, 1280, 1), *bounds), 1280)


NETWORKS: dict[str, Callable[[Builder], str]] = {"ResNet-18": resnet18, "MobileNetV2": mobilenet_v2}


class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    """Feeds .npy files to ONNX Runtime's tools."""

    def __init__(self, files: list[Path]) -> None:
        self.files = iter(files)

    def get_next(self) -> dict[str, Any] | None:
        path = next(self.files, None)
        return None if path is None else {"x": np.load(path)}


def sample_folder(name: str, shape: list[int], count: int, distinct: int = SAMPLES) -> Path:
    """`count` .npy files; beyond `distinct` they are links to the first ones."""
    folder = CACHE / "samples" / f"{name}-{count}"
    if not (folder / f"{count - 1:05}.npy").exists():
        folder.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(1)
        for index in range(count):
            path = folder / f"{index:05}.npy"
            path.unlink(missing_ok=True)
            if index < distinct:
                np.save(path, rng.standard_normal(shape, np.float32))
            else:
                path.symlink_to(f"{index % distinct:05}.npy")
    return folder


def model_pair(name: str, build: Callable[[Builder], str], shape: list[int], samples: Path) -> tuple[Path, Path]:
    """The float model and its per-channel QDQ twin, made once."""
    reference, target = CACHE / "networks" / f"{name}.onnx", CACHE / "networks" / f"{name}-int8.onnx"
    if not target.exists():
        reference.parent.mkdir(parents=True, exist_ok=True)
        net = Builder()
        net.save(reference, shape, build(net))
        logging.disable(logging.WARNING)
        calibration = Reader(sorted(samples.iterdir())[:8])
        quantization.quantize_static(
            reference, target, calibration, per_channel=True, activation_type=quantization.QuantType.QUInt8
        )
    return reference, target
