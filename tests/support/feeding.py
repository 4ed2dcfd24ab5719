"""What the program feeds a model, seen through `layerscope dump`."""

import json
import tempfile
from pathlib import Path

import numpy as np

from support.oracle import node, save_model
from support.product import layerscope


def echo_model(folder, inputs):
    """Copies its inputs to out0, out1, ..."""
    nodes = [node("Identity", [name], [f"out{index}"]) for index, name in enumerate(inputs)]
    return save_model(folder / "echo.onnx", nodes, inputs, [n.output[0] for n in nodes])


def dumped(folder, *arguments, **options):
    """For each sample, the dumped tensors by name."""
    out = Path(tempfile.mkdtemp(dir=folder))
    layerscope("dump", *arguments, "-o", out, **options)
    manifest = json.loads((out / "manifest.json").read_text())
    return [
        {tensor["name"]: np.load(out / sample["folder"] / tensor["file"]) for tensor in manifest["tensors"]}
        for sample in manifest["samples"]
    ]


def fed(folder, declared, *flags):
    """The values that reach an input `x` with this shape, or (type, shape)."""
    return [sample["out0"] for sample in dumped(folder, echo_model(folder, {"x": declared}), *flags)]


def refusal(folder, declared, *flags):
    return layerscope("dump", echo_model(folder, {"x": declared}), *flags, "-o", folder / "refused", status=2).stderr
