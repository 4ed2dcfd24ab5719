"""Finds the layer at fault when a converted neural network goes wrong.

>>> result = layerscope.inspect("float.onnx", "int8.onnx", inputs=samples)
>>> result.findings[0].advice
"""

from layerscope import _core
from layerscope._arrays import Quantized
from layerscope._commands import diff, dump, fix, inspect, load, merge
from layerscope._errors import CancelledError, DeviceError, Error, InputError
from layerscope._litert import LiteRT
from layerscope._metric import Sample
from layerscope._openvino import OpenVINO
from layerscope._progress import Progress
from layerscope._pytorch import PyTorch
from layerscope._result import Diff, Finding, Layer, Record, Result, Task, Tensor
from layerscope._rvc4 import RVC4Analyzer

__version__ = _core.version
__all__ = [
    "CancelledError",
    "DeviceError",
    "Diff",
    "Error",
    "Finding",
    "InputError",
    "Layer",
    "LiteRT",
    "OpenVINO",
    "Progress",
    "PyTorch",
    "Quantized",
    "RVC4Analyzer",
    "Record",
    "Result",
    "Sample",
    "Task",
    "Tensor",
    "diff",
    "dump",
    "fix",
    "inspect",
    "load",
    "merge",
]

# Tracebacks and pickles then name the package, not a private module.
for _name in __all__:
    globals()[_name].__module__ = __name__
