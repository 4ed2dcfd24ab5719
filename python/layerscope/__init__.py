"""Finds the layer at fault when a converted neural network goes wrong.

>>> result = layerscope.inspect("float.onnx", "int8.onnx", inputs=samples)
>>> result.findings[0].advice
"""

from layerscope import _core
from layerscope.arrays import Quantized
from layerscope.commands import diff, dump, fix, inspect, load, merge
from layerscope.errors import CancelledError, DeviceError, Error, InputError
from layerscope.progress import Progress
from layerscope.result import Diff, Finding, Layer, Record, Result, Tensor
from layerscope.rvc4 import RVC4Analyzer

__version__ = _core.version
__all__ = [
    "CancelledError",
    "DeviceError",
    "Diff",
    "Error",
    "Finding",
    "InputError",
    "Layer",
    "Progress",
    "Quantized",
    "RVC4Analyzer",
    "Record",
    "Result",
    "Tensor",
    "diff",
    "dump",
    "fix",
    "inspect",
    "load",
    "merge",
]
