"""Inspects an OpenVINO model against the ONNX model that it came from.

pip install openvino
python openvino_target.py float.onnx converted.xml samples/ out/
"""

import sys
from typing import Any

import layerscope
import openvino
from numpy.typing import NDArray


class OpenVINO:
    """A callable target. Conversion keeps ONNX's tensor names, so each named tensor is made an output."""

    def __init__(self, path: str, device: str = "CPU") -> None:
        core = openvino.Core()
        model = core.read_model(path)
        computed = {node.get_name() for node in model.get_parameters()}
        self.names: list[str] = []
        for node in model.get_ordered_ops():
            sources = (port.get_node().get_name() for port in node.input_values())
            if node.get_type_name() != "Result" and computed.intersection(sources):
                computed.add(node.get_name())
                self.names += [name for port in node.outputs() for name in sorted(port.get_names())]
        model.add_outputs(self.names)
        self.compiled = core.compile_model(model, device)

    def __call__(self, sample: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        outputs = self.compiled(sample)
        return {name: outputs[name] for name in self.names}


if __name__ == "__main__":
    reference, target, samples, output = sys.argv[1:]
    print(layerscope.inspect(reference, OpenVINO(target), inputs=samples, output=output))
