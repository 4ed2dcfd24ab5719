"""A model that OpenVINO runs."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from layerscope._errors import InputError
from layerscope._runtimes import TIMED_RUNS, Arrays, Fake, Runtime, as_codes, fit_layout, inputs_in_order, layer


def _sole_reader(port: Any) -> Any:
    readers = [reader.get_node() for reader in port.get_target_inputs()]
    return readers[0] if len(readers) == 1 else None


def _is_half_done(port: Any) -> bool:
    """True before a tensor's only rounding, and before the bias that conversion splits off a layer."""
    reader = _sole_reader(port)
    kind = reader.get_type_name() if reader is not None else ""
    lacks_bias = kind == "Add" and not port.get_names() and "Convolution" in port.get_node().get_type_name()
    return lacks_bias or kind == "FakeQuantize"


def _label(port: Any) -> str:
    """Conversion keeps ONNX's tensor names. Operators that it adds have only a name of their own."""
    node = port.get_node()
    if port.get_names():
        return str(min(port.get_names()))
    if node.get_type_name() == "FakeQuantize" and _is_half_done(node.input_value(0)):
        return _label(node.input_value(0))
    return str(node.get_friendly_name()) + (f".{port.get_index()}" if node.get_output_size() > 1 else "")


def _maker(port: Any) -> str:
    """The operator that computes it, which a rounding may be fused into or follow."""
    node = port.get_node()
    is_renamed = node.get_type_name() == "FakeQuantize" and _is_half_done(node.input_value(0))
    return str((node.input_value(0).get_node() if is_renamed else node).get_friendly_name())


def _computed_ports(model: Any) -> list[Any]:
    live = {node.get_name() for node in model.get_parameters()}
    ports = []
    for node in model.get_ordered_ops():
        reads_data = any(source.get_node().get_name() in live for source in node.input_values())
        if reads_data and node.get_type_name() not in ("Result", "ShapeOf"):
            live.add(node.get_name())
            ports += [port for port in node.outputs() if not _is_half_done(port)]
    return ports


def _encoding(node: Any) -> Fake | None:
    """That of a FakeQuantize which keeps its range, and has a code for 0."""
    if node.get_type_name() != "FakeQuantize":
        return None
    bounds = []
    for source in node.input_values()[1:]:
        constant = source.get_node()
        if constant.get_type_name() == "Convert":  # Saving compresses constants to float16.
            constant = constant.input_value(0).get_node()
        if constant.get_type_name() != "Constant":
            return None
        bounds.append(constant.get_data().astype(float))
    low, high, *written = np.broadcast_arrays(*bounds)
    steps = node.get_attributes()["levels"] - 1
    if not np.array_equal(written, [low, high]) or np.any(high <= low):
        return None
    scale = (high - low) / steps
    zero_point = np.round(-low / scale)
    return (scale, zero_point, 0, steps) if np.allclose(zero_point, -low / scale, rtol=0, atol=0.1) else None


class OpenVINO(Runtime):
    """A target that runs a model with the package `openvino`. It gives every tensor, the encodings, and layer times.

    Args:
        model: A file that OpenVINO reads, such as an IR's .xml, or an `openvino.Model`.
        device: OpenVINO's name for the device.
        config: Properties to compile with, such as `{"INFERENCE_PRECISION_HINT": "f32"}`.
        input_names: The reference's inputs in this model's order, if it has several and names them otherwise.
    """

    def __init__(
        self,
        model: Any,
        device: str = "CPU",
        config: Mapping[str, Any] | None = None,
        input_names: Sequence[str] | None = None,
    ) -> None:
        import openvino

        self._arguments = (model, device, dict(config or {}), input_names)
        self.__name__ = "OpenVINO"
        core = openvino.Core()
        try:
            source = core.read_model(os.fspath(model)) if isinstance(model, str | os.PathLike) else model.clone()
            ports = _computed_ports(source)
            self._names = [_label(port) for port in ports]
            self._made_by = [_maker(port) for port in ports]
            self._encodings = {_label(port): _encoding(port.get_node()) for port in ports}
            self._outputs = [_label(result.input_value(0)) for result in source.get_results()]
            self._plain = core.compile_model(source, device, dict(config or {}))
            self._profiled = core.compile_model(source, device, {**(config or {}), "PERF_COUNT": True})
            self._tapped = core.compile_model(
                openvino.Model(ports, source.get_parameters()), device, dict(config or {})
            )
        except RuntimeError as error:
            raise InputError(f"{model}: OpenVINO cannot load it for {device}: {str(error).strip()}") from error
        own_names = [sorted(port.get_names()) or [_label(port)] for port in source.inputs]
        self._input_names = [[name] for name in input_names] if input_names else own_names
        self._shapes = [
            [size.get_length() if size.is_static else -1 for size in shape] if shape.rank.is_static else []
            for shape in (port.get_partial_shape() for port in source.inputs)
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def __call__(self, sample: Arrays) -> dict[str, Any]:
        return self._run(self._tapped, self._names, sample)

    def _deployed(self, sample: Arrays) -> dict[str, Any]:
        return self._run(self._plain, self._outputs, sample)

    def _layers(self, sample: Arrays) -> list[dict[str, Any]]:
        request = self._profiled.create_infer_request()
        request.infer(self._feed(sample))
        runs: dict[tuple[str, str], list[float]] = defaultdict(list)
        for _ in range(TIMED_RUNS):
            request.infer(self._feed(sample))
            for counter in request.profiling_info:
                if counter.status == counter.Status.EXECUTED:
                    runs[counter.node_name, counter.node_type].append(counter.real_time.total_seconds() * 1e6)
        fused = {
            node.get_friendly_name(): node.get_rt_info()["originalLayersNames"].astype(str).split(",")
            for node in self._profiled.get_runtime_model().get_ordered_ops()
        }
        made = list(zip(self._names, self._made_by, strict=True))
        return [
            layer(name, kind, [tensor for tensor, node in made if node in fused.get(name, [name])], times)
            for (name, kind), times in runs.items()
        ]

    def _feed(self, sample: Arrays) -> list[Any]:
        return list(map(fit_layout, inputs_in_order(sample, self._input_names, "the OpenVINO model"), self._shapes))

    def _run(self, compiled: Any, names: list[str], sample: Arrays) -> dict[str, Any]:
        results = zip(names, compiled(self._feed(sample)).to_tuple(), strict=True)
        return {name: as_codes(values, self._encodings.get(name)) for name, values in results}
