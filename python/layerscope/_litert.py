"""A .tflite file, run by LiteRT itself."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from layerscope._arrays import Quantized
from layerscope._errors import InputError
from layerscope._runtimes import Arrays, Runtime, fit_layout, inputs_in_order


class LiteRT(Runtime):
    """A target that runs a .tflite file with the package `ai-edge-litert`, and gives every tensor with its encoding.

    The file's path alone is a target too, and tells more. Use this for operators that layerscope does not read, or to
    see LiteRT's own kernels. It runs them without XNNPACK, which hides tensors and refuses some faulty models.

    Args:
        path: The model.
        input_names: The reference's inputs in this model's order, if it has several and names them otherwise.
    """

    def __init__(self, path: str | os.PathLike[str], input_names: Sequence[str] | None = None) -> None:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        self._arguments = (os.fspath(path), input_names)
        self.__name__ = "LiteRT"
        kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        try:
            self._tapped, self._plain = (
                Interpreter(
                    os.fspath(path), experimental_op_resolver_type=kernels, experimental_preserve_all_tensors=keep
                )
                for keep in (True, False)
            )
            self._tapped.allocate_tensors()
            self._plain.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{os.fspath(path)}: LiteRT cannot load it: {error}") from error
        self._details = {tensor["index"]: tensor for tensor in self._tapped.get_tensor_details()}
        self._inputs = self._tapped.get_input_details()
        self._input_names = [[name] for name in input_names] if input_names else self._own_input_names()
        self._names = self._name_computed_tensors()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def __call__(self, sample: Arrays) -> dict[str, Any]:
        self._invoke(self._tapped, sample)
        return {name: self._read(self._tapped, index) for index, name in self._names.items()}

    def _deployed(self, sample: Arrays) -> dict[str, Any]:
        self._invoke(self._plain, sample)
        outputs = [output["index"] for output in self._plain.get_output_details()]
        return {self._names[index]: self._read(self._plain, index) for index in outputs if index in self._names}

    def _own_input_names(self) -> list[list[str]]:
        """A signature has the source model's names, where the tensors have 'serving_default_x:0'."""
        signatures = self._tapped._get_full_signature_list().values()
        given = {index: name for signature in signatures for name, index in signature["inputs"].items()}
        return [[given.get(port["index"], port["name"]), port["name"]] for port in self._inputs]

    def _name_computed_tensors(self) -> dict[int, str]:
        names: dict[int, str] = {}
        live = {port["index"] for port in self._inputs}
        for operator in self._tapped._get_ops_details():
            if live.isdisjoint(operator["inputs"]):
                continue
            live.update(operator["outputs"])
            for index in operator["outputs"]:
                tensor = self._details.get(index)
                if tensor is not None and np.dtype(tensor["dtype"]).kind in "biuf":
                    is_unique = tensor["name"] and tensor["name"] not in names.values()
                    names[index] = tensor["name"] if is_unique else f"{tensor['name']}#{index}"
        return names

    def _invoke(self, interpreter: Any, sample: Arrays) -> None:
        fed = []
        for port, given in zip(
            self._inputs, inputs_in_order(sample, self._input_names, self._arguments[0]), strict=True
        ):
            values = fit_layout(given, port["shape_signature"])
            scale, zero_point = port["quantization"]
            if scale and values.dtype.kind == "f" and np.dtype(port["dtype"]).kind in "iu":
                limits = np.iinfo(port["dtype"])
                values = np.clip(np.round(values / np.float32(scale)) + zero_point, limits.min, limits.max)
            fed.append((port["index"], values.astype(port["dtype"])))
        try:
            for (index, values), now in zip(fed, interpreter.get_input_details(), strict=True):
                if values.shape != tuple(now["shape"]):
                    interpreter.resize_tensor_input(index, values.shape, strict=True)
                    interpreter.allocate_tensors()
            interpreter.reset_all_variables()
            for index, values in fed:
                interpreter.set_tensor(index, values)
            interpreter.invoke()
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{self._arguments[0]}: LiteRT cannot run it on this sample: {error}") from error

    def _read(self, interpreter: Any, index: int) -> Any:
        values = interpreter.get_tensor(index)
        scale, zero_point = self._details[index]["quantization"]
        return Quantized(values, scale, zero_point) if scale and values.dtype.kind in "iu" else values
