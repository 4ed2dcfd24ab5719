"""Inspects a LiteRT (TensorFlow Lite) model against the ONNX model that it came from.

pip install ai-edge-litert
python litert_target.py float.onnx int8.tflite samples/ out/
"""

import sys
from typing import Any

import layerscope
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray


class LiteRT:
    """A callable target with one input. Tensors are paired by their names or values, and NHWC is found by itself."""

    def __init__(self, path: str) -> None:
        # Delegates hide the tensors inside them, and by default tensors share their memory.
        self.interpreter = Interpreter(
            model_path=path,
            experimental_preserve_all_tensors=True,
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        self.interpreter.allocate_tensors()
        [self.input] = self.interpreter.get_input_details()
        details = {tensor["index"]: tensor for tensor in self.interpreter.get_tensor_details()}
        self.computed = [details[index] for op in self.interpreter._get_ops_details() for index in op["outputs"]]

    def __call__(self, sample: dict[str, NDArray[Any]]) -> dict[str, Any]:
        [values] = sample.values()
        if values.shape != tuple(self.input["shape"]):
            values = np.moveaxis(values, 1, -1)
        scale, zero_point = self.input["quantization"]
        if scale:
            limits = np.iinfo(self.input["dtype"])
            values = np.clip(np.round(values / scale) + zero_point, limits.min, limits.max)
        self.interpreter.set_tensor(self.input["index"], values.astype(self.input["dtype"]))
        self.interpreter.invoke()
        return {tensor["name"]: self.read(tensor) for tensor in self.computed}

    def read(self, tensor: dict[str, Any]) -> Any:
        values = self.interpreter.get_tensor(tensor["index"])
        scale, zero_point = tensor["quantization"]
        return layerscope.Quantized(values, scale, zero_point) if scale else values


if __name__ == "__main__":
    reference, target, samples, output = sys.argv[1:]
    print(layerscope.inspect(reference, LiteRT(target), inputs=samples, output=output))
