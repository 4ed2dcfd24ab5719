"""One call into the native code, with the Python objects that it may ask for."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from layerscope import _core, _metric
from layerscope._arrays import Packed, Quantized, pack, save_arrays, to_array, unpack
from layerscope._errors import InputError
from layerscope._options import build_options
from layerscope._progress import Progress, choose_progress
from layerscope._runtimes import Runtime


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


PathLike: TypeAlias = str | os.PathLike[str]
Model: TypeAlias = PathLike | ModelProto
Target: TypeAlias = Model | Callable[[dict[str, NDArray[Any]]], Mapping[str, ArrayLike | Quantized]]
Sample: TypeAlias = ArrayLike | Mapping[str, ArrayLike]
Inputs: TypeAlias = PathLike | Iterable[PathLike] | Mapping[str, PathLike | ArrayLike] | ArrayLike | Iterable[Sample]


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_paths(value: object) -> bool:
    return is_path(value) or (isinstance(value, list | tuple) and len(value) > 0 and all(map(is_path, value)))


def _path_list(paths: Any) -> list[str]:
    return [os.fspath(path) for path in ([paths] if is_path(paths) else paths)]


def _split_inputs(inputs: Any) -> tuple[list[str], str, Iterator[Any]]:
    """The paths; whether there are only "files", or also "arrays" or a "stream"; and the samples in those."""
    if inputs is None or _is_paths(inputs):
        return _path_list(inputs or []), "files", iter(())
    if isinstance(inputs, Mapping):
        named = {name: value for name, value in inputs.items() if _is_paths(value)}
        arrays = {name: value for name, value in inputs.items() if name not in named}
        paths = [f"{name}={path}" for name, value in named.items() for path in _path_list(value)]
        return paths, "arrays" if arrays else "files", iter([arrays])
    if hasattr(inputs, "__array__"):
        return [], "arrays", iter([inputs])
    stream = iter(inputs)
    first = list(islice(stream, 1))
    return (
        (_path_list([*first, *stream]), "files", stream) if _is_paths(first) else ([], "stream", chain(first, stream))
    )


def _by_name(sample: Any) -> Mapping[str, Any]:
    if isinstance(sample, Mapping):
        return sample
    if is_path(sample) or (isinstance(sample, tuple | list) and len({np.shape(part) for part in sample}) > 1):
        raise InputError(
            f"found a {type(sample).__name__} as a sample; expected an array, or a dict of arrays by input name. "
            "Leave labels out, as in (x for x, label in loader)"
        )
    return {"": sample}


class Host:
    """Use it in a `with` block, which owns the temporary files that stand in for objects."""

    def __init__(self, progress: Progress | bool | None = False, session: _core.Session | None = None) -> None:
        self._session = session or _core.Session()
        self.progress = choose_progress(progress)
        self.callables: dict[str, Callable[..., Any]] = {}
        self.metric: _metric.Metric | None = None
        self._samples: Iterator[Any] = iter(())
        self._data = "files"
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def __enter__(self) -> Host:
        return self

    def __exit__(self, *exception: object) -> None:
        self.progress.finish()
        if self._folder is not None:
            self._folder.cleanup()

    @property
    def folder(self) -> Path:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="layerscope-")
        return Path(self._folder.name)

    def scratch(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder)) / name

    def model_path(self, model: Any, role: str = "model") -> str:
        if is_path(model):
            return str(os.fspath(model))
        if not hasattr(model, "SerializeToString"):
            raise TypeError(f"the {role} is a {type(model).__name__}; expected a path or an onnx.ModelProto")
        path = self.scratch(f"{role}.onnx")
        path.write_bytes(model.SerializeToString())
        return str(path)

    def target_location(self, target: Any) -> str:
        if not callable(target):
            return self.model_path(target, "target")
        name = getattr(target, "__name__", type(target).__name__)
        location = f"{name}()" if f"{name}()" not in self.callables else f"{name}() {len(self.callables) + 1}"
        self.callables[location] = target
        return location

    def input_paths(self, inputs: Any) -> list[str]:
        """The paths among the inputs. The rest is kept for `next_sample`."""
        paths, self._data, self._samples = _split_inputs(inputs)
        return paths

    def as_files(self, inputs: Any, limit: Any = None) -> list[str]:
        """The inputs as paths alone, with what is in memory written out."""
        paths, data, samples = _split_inputs(inputs)
        if data == "files":
            return paths
        folder = self.scratch("samples")
        folder.mkdir()
        for index, sample in enumerate(islice(samples, limit)):
            save_arrays(folder / f"{index}.npz", _by_name(sample))
        return [str(folder / "0.npz" if data == "arrays" else folder), *paths]

    def as_array_file(self, values: Any, name: str) -> str | None:
        if values is None:
            return None
        if is_path(values):
            return str(os.fspath(values))
        path = self.scratch(f"{name}.npy")
        np.save(path, to_array(values, name))
        return str(path)

    def call(self, command: str, **request: Any) -> str:
        return _core.run_command(command, json.dumps(request, allow_nan=False), self, self._session)

    def run(self, command: str, keywords: Mapping[str, Any]) -> str:
        return self.run_with(command, build_options(command, keywords))

    def run_with(self, command: str, options: dict[str, Any]) -> str:
        metric = _metric.metric_name(self.metric)
        return self.call(command, options=options, data=self._data, callables=list(self.callables), metric=metric)

    def next_sample(self) -> list[Packed] | None:
        for sample in self._samples:
            return [pack(name, value) for name, value in _by_name(sample).items()]
        return None

    def run_target(self, location: str, inputs: list[Packed]) -> list[Packed]:
        tensors = self.callables[location](dict(map(unpack, inputs)))
        if not isinstance(tensors, Mapping) or not all(isinstance(name, str) for name in tensors):
            raise InputError(
                f"target {location} returned a {type(tensors).__name__}; expected a dict of arrays by name"
            )
        return [pack(name, value) for name, value in tensors.items()]

    def run_deployed(self, location: str, inputs: list[Packed]) -> list[Packed]:
        target = self.callables[location]
        tensors = target._deployed(dict(map(unpack, inputs))) if isinstance(target, Runtime) else {}
        return [pack(name, value) for name, value in tensors.items()]

    def time_target(self, location: str, inputs: list[Packed]) -> str:
        target = self.callables[location]
        untimed: dict[str, Any] = {"layers": [], "totals": []}
        return json.dumps(target._times(dict(map(unpack, inputs))) if isinstance(target, Runtime) else untimed)

    def run_metric(
        self,
        outputs: list[Packed],
        index: int,
        name: str,
        inputs: list[Packed],
        reference: list[Packed],
        label: int | None,
    ) -> float:
        assert self.metric is not None
        sample = _metric.Sample(index, name, dict(map(unpack, inputs)), dict(map(unpack, reference)), label)
        return _metric.call_metric(self.metric, dict(map(unpack, outputs)), sample)
