"""What the targets that ship with the package share."""

from __future__ import annotations

import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from layerscope._arrays import Quantized
from layerscope._errors import InputError

Arrays: TypeAlias = dict[str, NDArray[Any]]
# A fake quantizer's scale and zero point, which broadcast against its tensor, and its lowest and highest code.
Fake: TypeAlias = tuple[Any, Any, int, int]

TIMED_RUNS = 10


class Runtime(ABC):
    """A callable target that can also run untapped, and be timed."""

    __name__: str

    @abstractmethod
    def __call__(self, sample: Arrays) -> dict[str, Any]:
        """Every tensor, in execution order."""

    @abstractmethod
    def _deployed(self, sample: Arrays) -> dict[str, Any]:
        """The outputs of a run without taps, under the same names."""

    def _layers(self, sample: Arrays) -> list[dict[str, Any]]:
        """A `layer` for each that the runtime times."""
        return []

    def _times(self, sample: Arrays) -> dict[str, Any]:
        self._deployed(sample)
        return {
            "layers": self._layers(sample),
            "totals": [timing([time_us(lambda: self._deployed(sample)) for _ in range(TIMED_RUNS)])],
        }


def time_us(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e6


def timing(runs: Sequence[float]) -> dict[str, Any]:
    return {
        "source": "measured",
        "time_us": statistics.median(runs),
        "spread_us": statistics.pstdev(runs),
        "runs": len(runs),
    }


def layer(name: str, kind: str, tensors: Sequence[str], runs: Sequence[float]) -> dict[str, Any]:
    """`tensors` are the target's own that it makes, in order."""
    return {"name": name, "type": kind, "nodes": list(tensors), "times": [timing(runs)]}


def as_codes(real: NDArray[Any], fake: Fake | None) -> Quantized | NDArray[Any]:
    """Values that a fake quantizer rounded, as codes if an integer type has about its range."""
    if fake is None:
        return real
    scale, zero_point, low, high = fake
    axes = [axis - np.ndim(scale) for axis, size in enumerate(np.shape(scale)) if size > 1]
    for dtype in (np.uint8, np.int8, np.uint16, np.int16):
        limits = np.iinfo(dtype)
        if limits.min <= low <= limits.min + 1 and high == limits.max and len(axes) <= 1:
            return Quantized((np.round(real / scale) + zero_point).astype(dtype), scale, zero_point, *axes)
    return real


def inputs_in_order(sample: Arrays, names: Sequence[Sequence[str]], target: str) -> list[NDArray[Any]]:
    """The sample's array for each of a model's inputs, which may go by several names."""
    if len(sample) == len(names) == 1:
        return list(sample.values())
    found = [next((name for name in aliases if name in sample), None) for aliases in names]
    if None in found:
        raise InputError(
            f"{target}: its inputs are {[aliases[0] for aliases in names]}, but the reference's are {list(sample)}. "
            "List the reference's names in the target's order, as input_names=[...]"
        )
    return [sample[str(name)] for name in found]


def fit_layout(values: NDArray[Any], shape: Sequence[int]) -> NDArray[Any]:
    """Moves the channels to the end or to the front, if only that gives the shape. Sizes below 0 are open."""
    moved = [np.moveaxis(values, 1, -1), np.moveaxis(values, -1, 1)] if values.ndim > 2 else []
    for candidate in (values, *moved):
        if candidate.ndim == len(shape) and all(b in (a, -1) for a, b in zip(candidate.shape, shape, strict=True)):
            return np.ascontiguousarray(candidate).reshape(candidate.shape)
    return values
