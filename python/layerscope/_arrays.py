"""Arrays on their way to and from the native code."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from layerscope._errors import InputError

# The name, the type, the shape, the elements, and an encoding as JSON or "".
Packed = tuple[str, str, list[int], bytes | list[str], str]


@dataclass(frozen=True)
class Quantized:
    """A callable target's tensor as integer codes, where `real = (codes - zero_point) * scale`.

    The encoding lets layerscope tell clipping and coarse steps from bugs. `scale` and `zero_point` hold one value, or
    one for each entry along `axis`.
    """

    codes: ArrayLike
    scale: ArrayLike
    zero_point: ArrayLike = 0
    axis: int = 1


def to_array(value: Any, name: str) -> NDArray[Any]:
    """Also takes PyTorch's tensors, wherever they live."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
    array = np.asarray(value)
    if array.dtype.kind != "O":
        return array
    if not all(isinstance(element, str) for element in array.flat):
        raise InputError(f"{name or 'a sample'}: found {type(value).__name__}, expected an array of numbers or strings")
    return array.astype(str)


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """As `numpy.savez`, which would take some names for its own arguments."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in arrays.items():
            with archive.open(f"{name or 'data'}.npy", "w", force_zip64=True) as file:
                np.save(file, to_array(value, name))


def _encoding_json(name: str, value: Quantized, codes: NDArray[Any]) -> str:
    scale, zero_point = np.ravel(value.scale).astype(float), np.ravel(value.zero_point).astype(int)
    channels = codes.shape[value.axis] if -codes.ndim <= value.axis < codes.ndim else 1
    if codes.dtype.kind not in "iu":
        raise InputError(f"{name}: found codes of {codes.dtype}, expected integers")
    if scale.size not in (1, channels) or zero_point.size not in (1, scale.size):
        raise InputError(
            f"{name}: found {scale.size} scales and {zero_point.size} zero points for shape {codes.shape}; "
            f"expected one, or one for each entry along axis {value.axis}"
        )
    if not np.all(np.isfinite(scale) & (scale > 0)):
        raise InputError(f"{name}: found the scale {scale.min()}, expected a positive number")
    if not np.array_equal(zero_point, np.ravel(value.zero_point)):
        raise InputError(f"{name}: found a zero point with a fraction, expected whole numbers")
    axis = value.axis % max(codes.ndim, 1)
    encoding = {"dtype": codes.dtype.name, "scale": scale.tolist(), "zero_point": zero_point.tolist(), "axis": axis}
    return json.dumps(encoding)


def pack(name: str, value: Any) -> Packed:
    array = to_array(value.codes if isinstance(value, Quantized) else value, name)
    if array.dtype.kind in "SUT":
        return name, "string", list(array.shape), [str(text) for text in array.astype(str).flat], ""
    encoding = _encoding_json(name, value, array) if isinstance(value, Quantized) else ""
    data = array.astype(array.dtype.newbyteorder("="), copy=False).tobytes()
    return name, array.dtype.name, list(array.shape), data, encoding


def unpack(packed: Packed) -> tuple[str, NDArray[Any]]:
    name, dtype, shape, data, _ = packed
    flat = np.array(data, dtype=object) if isinstance(data, list) else np.frombuffer(data, dtype).copy()
    return name, flat.reshape(shape)
